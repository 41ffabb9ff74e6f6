// What the profilers are to find. Each method returns the true figure.
using System.Diagnostics;
using System.Linq.Expressions;
using System.Runtime.CompilerServices;

namespace Scenario;

sealed class OutOfStockException(string message) : Exception(message);

static class Work
{
    static readonly object Gate = new();
    static object? kept;
    static ulong state = 1;

    // The nanoseconds that so many waits of about 20 ms took.
    public static long Waits(int count)
    {
        TimeSpan total = TimeSpan.Zero;
        for (int i = 0; i < count; i++)
        {
            using ManualResetEventSlim isHeld = new();
            Thread holder = new(() => Hold(isHeld)) { Name = "holder" };
            holder.Start();
            // Waiting for the event would take a lock of its own.
            while (!isHeld.IsSet)
            {
                Thread.Yield();
            }
            total += WaitForLock();
            holder.Join();
        }
        return (long)total.TotalNanoseconds;
    }

    static void Hold(ManualResetEventSlim isHeld)
    {
        lock (Gate)
        {
            isHeld.Set();
            Thread.Sleep(20);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static TimeSpan WaitForLock()
    {
        long start = Stopwatch.GetTimestamp();
        lock (Gate)
        {
            return Stopwatch.GetElapsedTime(start);
        }
    }

    public static int Throws(int count)
    {
        int caught = 0;
        for (int i = 0; i < count; i++)
        {
            try
            {
                Reserve(i);
            }
            catch (OutOfStockException)
            {
                caught++;
            }
        }
        return caught;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Reserve(int item)
    {
        throw new OutOfStockException($"café {item} is sold out");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Allocate(int megabytes)
    {
        long before = GC.GetAllocatedBytesForCurrentThread();
        for (int i = 0; i < megabytes * 1000; i++)
        {
            kept = new byte[976];
        }
        return GC.GetAllocatedBytesForCurrentThread() - before;
    }

    // The nanoseconds that it spun.
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Hot(int milliseconds)
    {
        long start = Stopwatch.GetTimestamp();
        ulong value = state;
        while (Stopwatch.GetElapsedTime(start).TotalMilliseconds < milliseconds)
        {
            for (int i = 0; i < 1_000_000; i++)
            {
                value = value * 6364136223846793005 + 1;
            }
        }
        state = value;
        return (long)Stopwatch.GetElapsedTime(start).TotalNanoseconds;
    }

    // Time in code that was compiled ahead of time, and that the program has not used before.
    public static long Library(int milliseconds)
    {
        long start = Stopwatch.GetTimestamp();
        long bytes = 0;
        while (Stopwatch.GetElapsedTime(start).TotalMilliseconds < milliseconds)
        {
            string json = System.Text.Json.JsonSerializer.Serialize(new { Bytes = bytes, At = DateTime.Now });
            bytes += System.Text.RegularExpressions.Regex.Replace(json, "[0-9]+", "n").Length;
        }
        return bytes;
    }

    public static async Task<int> Awaits()
    {
        try
        {
            await Task.Run(() => Reserve(0));
        }
        catch (OutOfStockException)
        {
            return 1;
        }
        return 0;
    }

    // Starts the thread in which sockets wait, as every server has it.
    public static bool Listen()
    {
        System.Net.Sockets.TcpListener listener = new(System.Net.IPAddress.Loopback, 0);
        listener.Start();
        return listener.AcceptSocketAsync().IsCompleted;
    }

    // Compiles a new method.
    public static int Stir()
    {
        return Expression.Lambda<Func<int>>(Expression.Constant(1)).Compile()();
    }

    public static int Collect(int count)
    {
        for (int i = 0; i < count; i++)
        {
            GC.Collect(2, GCCollectionMode.Forced, blocking: i % 2 == 0);
            Thread.Sleep(20);
        }
        return GC.CollectionCount(0);
    }
}
