import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;

/** The heap and isolation workloads of docs/workloads.md on the JVM. */
public final class Bench {
    record Node(Node left, Node right) {}

    record Cell(Cell next, byte[] bytes) {}

    record Figure(String name, double value) {}

    record Result(long check, long nanos, Figure... figures) {}

    record Workload(int defaultN, IntFunction<Result> run) {}

    /** Xorshift32. The values are unsigned. */
    static final class Rand {
        private int x = (int) 2463534242L;

        int next() {
            x ^= x << 13;
            x ^= x >>> 17;
            x ^= x << 5;
            return x;
        }
    }

    /** Tracks the longest run of 100 steps. */
    static final class Laps {
        private long last = System.nanoTime();
        private long longest;
        private int steps;

        void step() {
            if (++steps == 100) lap();
        }

        long finish() {
            lap();
            return longest;
        }

        private void lap() {
            long now = System.nanoTime();
            longest = Math.max(longest, now - last);
            last = now;
            steps = 0;
        }
    }

    static Figure millis(String name, long nanos) {
        return new Figure(name, nanos / 1e6);
    }

    static Node build(int depth) {
        if (depth == 0) return new Node(null, null);
        Node left = build(depth - 1);
        Node right = build(depth - 1);
        return new Node(left, right);
    }

    static int count(Node node) {
        return node.left == null ? 1 : 1 + count(node.left) + count(node.right);
    }

    static int buildAndCount(int depth) {
        return count(build(depth));
    }

    static byte[] filled(int length, int value) {
        byte[] bytes = new byte[length];
        Arrays.fill(bytes, (byte) value);
        return bytes;
    }

    static Cell chain(Rand rand) {
        Cell head = null;
        for (int cells = 1 + (rand.next() & 3); cells > 0; cells--) {
            long r = Integer.toUnsignedLong(rand.next());
            byte[] bytes = filled(16 + (int) (r % 113), (int) (r >> 8));
            head = new Cell(head, bytes);
        }
        return head;
    }

    static Result trees(int n) {
        long start = System.nanoTime();
        long check = buildAndCount(n + 1);
        Node kept = build(n);
        for (int depth = 4; depth <= n; depth += 2) {
            for (int i = 1 << (n - depth + 4); i > 0; i--) check += buildAndCount(depth);
        }
        check += count(kept);
        return new Result(check, System.nanoTime() - start);
    }

    static Result window(int n) {
        long start = System.nanoTime();
        byte[][] slots = new byte[n][];
        Laps laps = new Laps();
        for (int i = 0; i < 10 * n; i++) {
            slots[i % n] = filled(1024, i);
            laps.step();
        }
        long longest = laps.finish();
        long check = 0;
        for (byte[] bytes : slots) check += Byte.toUnsignedInt(bytes[0]);
        return new Result(check, System.nanoTime() - start, millis("max_ms", longest));
    }

    static Result cache(int n) {
        long start = System.nanoTime();
        Rand rand = new Rand();
        Cell[] slots = new Cell[n];
        Laps laps = new Laps();
        for (int k = 0; k < n; k++) {
            slots[k] = chain(rand);
            laps.step();
        }
        long check = 0;
        for (int i = 0; i < 10 * n; i++) {
            int k = Integer.remainderUnsigned(rand.next(), n);
            if ((rand.next() & 1) == 1) {
                slots[k] = chain(rand);
            } else {
                for (Cell cell = slots[k]; cell != null; cell = cell.next) {
                    check += cell.bytes.length + Byte.toUnsignedInt(cell.bytes[0]);
                }
            }
            laps.step();
        }
        long longest = laps.finish();
        return new Result(check, System.nanoTime() - start, millis("max_ms", longest));
    }

    static Result neighbour(int n) {
        long start = System.nanoTime();
        var worker = CompletableFuture.supplyAsync(() -> cache(n), task -> new Thread(task).start());
        long frames = 0, longest = 0, stalled = 0;
        long last = System.nanoTime();
        do {
            if (buildAndCount(10) != 2047) throw new AssertionError("wrong node count");
            long now = System.nanoTime();
            long frame = now - last;
            last = now;
            longest = Math.max(longest, frame);
            if (frame > 1_000_000) stalled += frame;
        } while (++frames % 64 != 0 || !worker.isDone());
        return new Result(worker.join().check, System.nanoTime() - start,
                millis("max_ms", longest), millis("stalled_ms", stalled), new Figure("frames", frames));
    }

    static final Map<String, Workload> WORKLOADS = Map.of(
            "trees", new Workload(20, Bench::trees),
            "window", new Workload(200_000, Bench::window),
            "cache", new Workload(1_000_000, Bench::cache),
            "neighbour", new Workload(1_000_000, Bench::neighbour));

    public static void main(String[] args) {
        Workload workload = args.length == 1 || args.length == 2 ? WORKLOADS.get(args[0]) : null;
        if (workload == null || (args.length == 2 && !args[1].matches("[1-9][0-9]{0,8}"))) {
            System.err.println("usage: Bench trees|window|cache|neighbour [N]");
            System.exit(2);
        }
        int n = args.length == 2 ? Integer.parseInt(args[1]) : workload.defaultN;
        Result result = workload.run.apply(n);
        System.out.printf(Locale.ROOT, "{\"workload\":\"%s\",\"n\":%d,\"check\":%d,\"seconds\":%.6f",
                args[0], n, result.check, result.nanos / 1e9);
        for (Figure figure : result.figures) {
            String format = figure.value % 1 == 0 ? ",\"%s\":%.0f" : ",\"%s\":%.6f";
            System.out.printf(Locale.ROOT, format, figure.name, figure.value);
        }
        System.out.println("}");
    }
}
