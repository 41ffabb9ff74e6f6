// Does what each argument, and then each line of its input, names; and says when that is done.
using System.Diagnostics;

namespace Scenario;

static class Program
{
    static int Main(string[] arguments)
    {
        Console.WriteLine($"ready {Environment.ProcessId}");
        foreach (string command in arguments.Concat(Lines()))
        {
            string[] words = command.Split(' ');
            if (words[0] == "exit")
            {
                return int.Parse(words[1]);
            }
            string result = Run(words[0], words.Length > 1 ? int.Parse(words[1]) : 0);
            Console.WriteLine($"{words[0]} {result}");
        }
        return 0;
    }

    static IEnumerable<string> Lines()
    {
        while (Console.ReadLine() is string line)
        {
            yield return line;
        }
    }

    static string Run(string name, int count)
    {
        return name switch
        {
            "waits" => Work.Waits(count).ToString(),
            "throws" => Work.Throws(count).ToString(),
            "allocate" => Work.Allocate(count).ToString(),
            "hot" => Work.Hot(count).ToString(),
            "library" => Work.Library(count).ToString(),
            "collect" => Work.Collect(count).ToString(),
            "activities" => Telemetry.Activities(),
            "events" => Telemetry.Events(count),
            "listen" => Work.Listen().ToString(),
            "awaits" => Work.Awaits().Result.ToString(),
            "stir" => Work.Stir().ToString(),
            "child" => Child(hasAgent: true),
            "bare-child" => Child(hasAgent: false),
            _ => Costs.Measure(name, count),
        };
    }

    static string Child(bool hasAgent)
    {
        ProcessStartInfo start = new(Environment.ProcessPath!) { RedirectStandardOutput = true };
        start.ArgumentList.Add(typeof(Program).Assembly.Location);
        start.ArgumentList.Add("throws 3");
        start.ArgumentList.Add("exit 0");
        if (!hasAgent)
        {
            start.Environment.Remove("LD_PRELOAD");
        }
        using Process child = Process.Start(start)!;
        child.StandardOutput.ReadToEnd();
        child.WaitForExit();
        return child.Id.ToString();
    }
}
