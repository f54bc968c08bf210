// The heap and isolation workloads of docs/workloads.md on .NET.

using System.Diagnostics;

sealed record Node(Node? Left, Node? Right);

sealed record Cell(Cell? Next, byte[] Bytes);

sealed record Result(long Check, TimeSpan Elapsed, params (string Name, double Value)[] Figures);

/// <summary>Xorshift32.</summary>
struct Rand()
{
    uint x = 2463534242;

    public uint Next()
    {
        x ^= x << 13;
        x ^= x >> 17;
        x ^= x << 5;
        return x;
    }
}

/// <summary>Tracks the longest run of 100 steps.</summary>
struct Laps()
{
    long last = Stopwatch.GetTimestamp();
    long longest;
    int steps;

    public void Step()
    {
        if (++steps == 100) Lap();
    }

    public long Finish()
    {
        Lap();
        return longest;
    }

    void Lap()
    {
        long now = Stopwatch.GetTimestamp();
        longest = Math.Max(longest, now - last);
        last = now;
        steps = 0;
    }
}

static class Bench
{
    static double Millis(long ticks) => ticks * 1e3 / Stopwatch.Frequency;

    static Node Build(int depth) => depth == 0 ? new(null, null) : new(Build(depth - 1), Build(depth - 1));

    static int Count(Node node) => node.Left is null ? 1 : 1 + Count(node.Left) + Count(node.Right!);

    static int BuildAndCount(int depth) => Count(Build(depth));

    static byte[] Filled(int length, byte value)
    {
        var bytes = new byte[length];
        bytes.AsSpan().Fill(value);
        return bytes;
    }

    static Cell? Chain(ref Rand rand)
    {
        Cell? head = null;
        for (uint cells = 1 + rand.Next() % 4; cells > 0; cells--)
        {
            uint r = rand.Next();
            head = new Cell(head, Filled(16 + (int)(r % 113), (byte)(r >> 8)));
        }
        return head;
    }

    static Result Trees(int n)
    {
        var clock = Stopwatch.StartNew();
        long check = BuildAndCount(n + 1);
        Node kept = Build(n);
        for (int depth = 4; depth <= n; depth += 2)
        {
            for (int i = 1 << (n - depth + 4); i > 0; i--) check += BuildAndCount(depth);
        }
        check += Count(kept);
        return new(check, clock.Elapsed);
    }

    static Result Window(int n)
    {
        var clock = Stopwatch.StartNew();
        var slots = new byte[n][];
        var laps = new Laps();
        for (int i = 0; i < 10 * n; i++)
        {
            slots[i % n] = Filled(1024, (byte)i);
            laps.Step();
        }
        long longest = laps.Finish();
        long check = 0;
        foreach (byte[] bytes in slots) check += bytes[0];
        return new(check, clock.Elapsed, ("max_ms", Millis(longest)));
    }

    static Result Cache(int n)
    {
        var clock = Stopwatch.StartNew();
        var rand = new Rand();
        var slots = new Cell?[n];
        var laps = new Laps();
        for (int k = 0; k < n; k++)
        {
            slots[k] = Chain(ref rand);
            laps.Step();
        }
        long check = 0;
        for (int i = 0; i < 10 * n; i++)
        {
            uint k = rand.Next() % (uint)n;
            if (rand.Next() % 2 == 1)
            {
                slots[k] = Chain(ref rand);
            }
            else
            {
                for (Cell? cell = slots[k]; cell is not null; cell = cell.Next)
                {
                    check += cell.Bytes.Length + cell.Bytes[0];
                }
            }
            laps.Step();
        }
        long longest = laps.Finish();
        return new(check, clock.Elapsed, ("max_ms", Millis(longest)));
    }

    static Result Neighbour(int n)
    {
        var clock = Stopwatch.StartNew();
        var worker = Task.Factory.StartNew(() => Cache(n), TaskCreationOptions.LongRunning);
        long frames = 0, longest = 0, stalled = 0;
        long last = Stopwatch.GetTimestamp();
        do
        {
            if (BuildAndCount(10) != 2047) throw new UnreachableException("wrong node count");
            long now = Stopwatch.GetTimestamp();
            long frame = now - last;
            last = now;
            longest = Math.Max(longest, frame);
            if (frame > Stopwatch.Frequency / 1000) stalled += frame;
        } while (++frames % 64 != 0 || !worker.IsCompleted);
        return new(worker.Result.Check, clock.Elapsed,
            ("max_ms", Millis(longest)), ("stalled_ms", Millis(stalled)), ("frames", frames));
    }

    static int Main(string[] args)
    {
        (int n, Func<int, Result>? run) = args.FirstOrDefault() switch
        {
            "trees" => (20, Trees),
            "window" => (200_000, Window),
            "cache" => (1_000_000, Cache),
            "neighbour" => (1_000_000, Neighbour),
            _ => (0, default(Func<int, Result>)),
        };
        if (run is null || args.Length > 2 || (args.Length == 2 && !int.TryParse(args[1], out n)) || n < 1)
        {
            Console.Error.WriteLine("usage: Bench trees|window|cache|neighbour [N]");
            return 2;
        }
        Result result = run(n);
        Console.Write($"{{\"workload\":\"{args[0]}\",\"n\":{n},\"check\":{result.Check}");
        Console.Write($",\"seconds\":{result.Elapsed.TotalSeconds:F6}");
        foreach (var (name, value) in result.Figures) Console.Write($",\"{name}\":{value:0.######}");
        Console.WriteLine("}");
        return 0;
    }
}
