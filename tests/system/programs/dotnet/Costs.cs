// Fixed amounts of work, for the benchmark.
using System.Diagnostics;

namespace Scenario;

static class Costs
{
    static ulong state = 1;

    // The nanoseconds that it took.
    public static string Measure(string name, int count)
    {
        Action<int> work = name switch
        {
            "time-compute" => Compute,
            "time-library" => Library,
            "time-allocate" => megabytes => Work.Allocate(megabytes),
            "time-throws" => throws => Work.Throws(throws),
            "time-activities" => Activities,
            "time-events" => events => Telemetry.Events(events),
            "time-handoffs" => Handoffs,
            _ => throw new ArgumentException($"unknown command '{name}'"),
        };
        long start = Stopwatch.GetTimestamp();
        work(count);
        return ((long)Stopwatch.GetElapsedTime(start).TotalNanoseconds).ToString();
    }

    static void Compute(int millions)
    {
        ulong value = state;
        for (long i = 0; i < millions * 1_000_000L; i++)
        {
            value = value * 6364136223846793005 + 1;
        }
        state = value;
    }

    static void Library(int count)
    {
        for (int i = 0; i < count; i++)
        {
            string json = System.Text.Json.JsonSerializer.Serialize(new { Id = i, Name = $"item {i}" });
            using var document = System.Text.Json.JsonDocument.Parse(json);
            state += (ulong)document.RootElement.GetProperty("Id").GetInt32();
        }
    }

    static void Activities(int count)
    {
        for (int i = 0; i < count; i++)
        {
            using Activity? activity = Telemetry.Source.StartActivity("step");
            activity?.SetTag("number", i);
        }
    }

    // Two threads that keep each other waiting for one lock.
    static void Handoffs(int count)
    {
        object gate = new();
        Parallel.For(0, 2, _ =>
        {
            for (int i = 0; i < count / 2; i++)
            {
                lock (gate)
                {
                    Thread.SpinWait(2000);
                }
                Thread.SpinWait(200);
            }
        });
    }
}
