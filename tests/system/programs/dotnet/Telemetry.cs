// What a service says about itself.
using System.Diagnostics;
using System.Diagnostics.Tracing;

namespace Scenario;

[EventSource(Name = "Scenario-Shop")]
sealed class Shop : EventSource
{
    public static readonly Shop Log = new();
    readonly PollingCounter stock;
    readonly EventCounter unused;

    Shop()
    {
        stock = new PollingCounter("stock", this, () => 12.5) { DisplayUnits = "t" };
        unused = new EventCounter("unused", this);
    }

    public static class Keywords
    {
        public const EventKeywords Orders = (EventKeywords)1;
        public const EventKeywords Detail = (EventKeywords)2;
    }

    [Event(1, Keywords = Keywords.Orders, Level = EventLevel.Informational)]
    public void Ordered(string item, int number, double price, bool gift, long big, Guid key)
    {
        WriteEvent(1, item, number, price, gift, big, key);
    }

    [Event(2, Keywords = Keywords.Detail, Level = EventLevel.Verbose)]
    public void Weighed(int grams)
    {
        WriteEvent(2, grams);
    }

    [Event(3, Keywords = Keywords.Orders, Level = EventLevel.Informational)]
    public void Shipped(DateTime at, byte[] label, char size)
    {
        WriteEvent(3, at, label, size);
    }
}

[EventSource(Name = "Scenario-Nested")]
sealed class Nested() : EventSource(EventSourceSettings.EtwSelfDescribingEventFormat)
{
    public static readonly Nested Log = new();

    [Event(1)]
    public void Packed(int[] sizes, bool fragile, string note)
    {
        WriteEvent(1, sizes, fragile, note);
    }
}

static class Telemetry
{
    public static readonly ActivitySource Source = new("Scenario.Cart");

    // The ids of the trace and its two spans.
    public static string Activities()
    {
        using Activity? request = Source.StartActivity("checkout", ActivityKind.Server);
        request?.SetTag("http.route", "/cart, [1]").SetTag("items", 3);
        using Activity? query = Source.StartActivity("query");
        query?.SetStatus(ActivityStatusCode.Error, "no rows");
        Thread.Sleep(30);
        return $"{request?.TraceId} {request?.SpanId} {query?.SpanId}";
    }

    public static string Events(int count)
    {
        Guid key = new("00112233-4455-6677-8899-aabbccddeeff");
        for (int i = 0; i < count; i++)
        {
            Shop.Log.Ordered("thé 🍵", i, 2.5, true, long.MinValue, key);
        }
        Shop.Log.Weighed(7);
        Shop.Log.Shipped(new DateTime(2026, 1, 2, 3, 4, 5, DateTimeKind.Utc), [1, 2, 255], 'L');
        Nested.Log.Packed([1, 2, 3], true, "top");
        Nested.Log.Write("Labelled", new { Box = new { Width = 4, Open = false }, Count = 2 });
        return count.ToString();
    }
}
