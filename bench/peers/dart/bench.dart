// The workloads of docs/workloads.md in Dart. Usage: bench WORKLOAD [N]

import 'dart:async';
import 'dart:convert';
import 'dart:io';
import 'dart:isolate';
import 'dart:math';
import 'dart:typed_data';

/// A workload's `check`, `seconds` and own figures.
typedef Result = Map<String, num>;

final Stopwatch clock = Stopwatch()..start();

/// Monotonic time in milliseconds.
double now() => clock.elapsedTicks * 1000.0 / clock.frequency;

double secondsSince(double start) => (now() - start) / 1000;

String text(int i) => i.toString().padLeft(16, '0');

/// Times consecutive intervals and keeps the longest, in milliseconds.
final class Laps {
  double _last = now();
  double longest = 0;

  double lap() {
    final time = now();
    final length = time - _last;
    _last = time;
    longest = max(longest, length);
    return length;
  }
}

final class Xorshift32 {
  int _state = 2463534242;

  int next() {
    var x = _state;
    x ^= (x << 13) & 0xffffffff;
    x ^= x >> 17;
    x ^= (x << 5) & 0xffffffff;
    return _state = x;
  }
}

// Heap

final class Node {
  Node(this.left, this.right);
  Node? left;
  Node? right;
}

Node tree(int depth) =>
    depth == 0 ? Node(null, null) : Node(tree(depth - 1), tree(depth - 1));

int count(Node node) {
  final left = node.left;
  return left == null ? 1 : 1 + count(left) + count(node.right!);
}

Result trees(int n) {
  final start = now();
  var check = count(tree(n + 1));
  final kept = tree(n);
  for (var depth = 4; depth <= n; depth += 2) {
    for (var i = 1 << (n - depth + 4); i > 0; i--) {
      check += count(tree(depth));
    }
  }
  check += count(kept);
  return {'check': check, 'seconds': secondsSince(start)};
}

/// At least eight bytes, filled a word at a time: fillRange goes byte by byte.
@pragma('vm:prefer-inline')
Uint8List filled(int size, int byte) {
  final bytes = Uint8List(size);
  final words = bytes.buffer.asByteData();
  final word = byte * 0x0101010101010101;
  for (var i = 0; i < size - 8; i += 8) {
    words.setInt64(i, word, Endian.little);
  }
  words.setInt64(size - 8, word, Endian.little);
  return bytes;
}

Result window(int n) {
  final start = now();
  final slots = List<Uint8List?>.filled(n, null);
  final laps = Laps();
  for (var i = 0; i < 10 * n; i++) {
    slots[i % n] = filled(1024, i & 255);
    if (i % 100 == 99) laps.lap();
  }
  var check = 0;
  for (final bytes in slots) {
    check += bytes![0];
  }
  return {
    'check': check,
    'seconds': secondsSince(start),
    'max_ms': laps.longest,
  };
}

final class Cell {
  Cell(this.next, this.bytes);
  Cell? next;
  Uint8List bytes;
}

Cell? chain(Xorshift32 rand) {
  Cell? head;
  for (var i = 1 + rand.next() % 4; i > 0; i--) {
    final r = rand.next();
    head = Cell(head, filled(16 + r % 113, (r >> 8) & 255));
  }
  return head;
}

Result cache(int n) {
  final start = now();
  final rand = Xorshift32();
  final slots = List<Cell?>.filled(n, null);
  final laps = Laps();
  for (var i = 0; i < n; i++) {
    slots[i] = chain(rand);
    if (i % 100 == 99) laps.lap();
  }
  var check = 0;
  for (var i = n; i < 11 * n; i++) {
    final k = rand.next() % n;
    if (rand.next().isOdd) {
      slots[k] = chain(rand);
    } else {
      for (var cell = slots[k]; cell != null; cell = cell.next) {
        check += cell.bytes.length + cell.bytes[0];
      }
    }
    if (i % 100 == 99) laps.lap();
  }
  return {
    'check': check,
    'seconds': secondsSince(start),
    'max_ms': laps.longest,
  };
}

// Isolation

void neighbourWorker((SendPort, int) arguments) {
  final (parent, n) = arguments;
  parent.send(cache(n)['check']);
}

Future<Result> neighbour(int n) async {
  int? check;
  final inbox = RawReceivePort((int answer) => check = answer);
  final start = now();
  await Isolate.spawn(neighbourWorker, (inbox.sendPort, n));
  final laps = Laps();
  var stalled = 0.0;
  var frames = 0;
  do {
    for (var i = 0; i < 64; i++) {
      if (count(tree(10)) != 2047) throw StateError('wrong node count');
      final length = laps.lap();
      if (length > 1) stalled += length;
      frames++;
    }
    // Messages are delivered only by the event loop.
    await Future<void>.delayed(Duration.zero);
  } while (check == null);
  inbox.close();
  return {
    'check': check!,
    'seconds': secondsSince(start),
    'max_ms': laps.longest,
    'stalled_ms': stalled,
    'frames': frames,
  };
}

// Messages

/// Opens a port that passes each message to [handler], and sends it to [parent].
void serve<T>(SendPort parent, void Function(T) handler) =>
    parent.send(RawReceivePort(handler).sendPort);

/// Starts [worker] and returns the port it serves and the port it answers to.
Future<(SendPort, RawReceivePort)> connect(
  void Function(SendPort) worker,
) async {
  final peer = Completer<SendPort>();
  final inbox = RawReceivePort(peer.complete);
  await Isolate.spawn(worker, inbox.sendPort);
  return (await peer.future, inbox);
}

final class Ping {
  Ping(this.seq, this.text);
  int seq;
  String text;
}

void pingpongWorker(SendPort parent) =>
    serve(parent, (Ping ping) => parent.send(Ping(ping.seq + 1, ping.text)));

Future<Result> pingpong(int n) async {
  final (peer, inbox) = await connect(pingpongWorker);
  final label = text(7);
  final done = Completer<void>();
  var check = 0;
  var i = 0;
  inbox.handler = (Ping answer) {
    check += answer.seq + answer.text.length;
    ++i < n ? peer.send(Ping(i, label)) : done.complete();
  };
  final start = now();
  peer.send(Ping(0, label));
  await done.future;
  inbox.close();
  return {'check': check, 'seconds': secondsSince(start)};
}

final class Sample {
  Sample(this.seq, this.value, this.text);
  int seq;
  double value;
  String text;
}

/// Acknowledges every 1000 samples with the sum so far.
void streamWorker(SendPort parent) {
  var sum = 0;
  var received = 0;
  serve(parent, (Sample sample) {
    sum += sample.seq + sample.text.length;
    if (++received % 1000 == 0) parent.send(sum);
  });
}

Future<Result> stream(int n) async {
  final (peer, inbox) = await connect(streamWorker);
  final label = text(7);
  final done = Completer<int>();
  var sent = 0;
  var acknowledged = 0;
  void sendMore() {
    for (final end = min(n, acknowledged + 10000); sent < end; sent++) {
      peer.send(Sample(sent, sent * 0.5, label));
    }
  }

  inbox.handler = (int sum) {
    acknowledged += 1000;
    acknowledged < n ? sendMore() : done.complete(sum);
  };
  final start = now();
  sendMore();
  final check = await done.future;
  inbox.close();
  return {'check': check, 'seconds': secondsSince(start)};
}

const crowdPairs = 16;

/// Many pairs share the work, all at once.
Future<Result> crowd(Future<Result> Function(int) pair, int n) async {
  final start = now();
  final shares = await Future.wait([
    for (var i = 0; i < crowdPairs; i++)
      Isolate.run(() => pair(n ~/ crowdPairs)),
  ]);
  return {
    'check': shares.fold<num>(0, (sum, share) => sum + share['check']!),
    'seconds': secondsSince(start),
  };
}

Future<Result> crowdPingpong(int n) => crowd(pingpong, n);

Future<Result> crowdStream(int n) => crowd(stream, n);

final class Item {
  Item(this.id, this.score, this.name, this.tags);
  int id;
  double score;
  String name;
  List<String> tags;
}

void graphWorker(SendPort parent) => serve(parent, (List<Item> items) {
  var sum = 0;
  for (final item in items) {
    sum += item.id + item.name.length;
    for (final tag in item.tags) {
      sum += tag.length;
    }
  }
  parent.send(sum);
});

Future<Result> graph(int n) async {
  final (peer, inbox) = await connect(graphWorker);
  final items = List.generate(n, growable: false, (i) {
    final tags = List.generate(3, growable: false, (j) => text(3 * i + j));
    return Item(i, i * 0.5, text(i), tags);
  });
  var check = 0;
  var sendMax = 0.0;
  final start = now();
  for (var round = 0; round < 20; round++) {
    final answer = Completer<int>();
    inbox.handler = answer.complete;
    final before = now();
    peer.send(items);
    sendMax = max(sendMax, now() - before);
    check += await answer.future;
  }
  inbox.close();
  return {
    'check': check,
    'seconds': secondsSince(start),
    'send_max_ms': sendMax,
  };
}

void spawnWorker((SendPort, int) arguments) {
  final (parent, index) = arguments;
  parent.send(index);
}

Future<Result> spawn(int n) async {
  final inbox = RawReceivePort();
  var check = 0;
  final start = now();
  for (var i = 0; i < n; i++) {
    final answer = Completer<int>();
    inbox.handler = answer.complete;
    unawaited(Isolate.spawn(spawnWorker, (inbox.sendPort, i)));
    check += await answer.future;
  }
  inbox.close();
  return {'check': check, 'seconds': secondsSince(start)};
}

void swarmWorker(SendPort parent) {
  final inbox = RawReceivePort();
  inbox.handler = (int index) {
    parent.send(index);
    inbox.close();
  };
  parent.send(inbox.sendPort);
}

/// The next [n] messages to reach [inbox].
Future<List<T>> collect<T>(RawReceivePort inbox, int n) {
  final messages = <T>[];
  final done = Completer<List<T>>();
  inbox.handler = (T message) {
    messages.add(message);
    if (messages.length == n) done.complete(messages);
  };
  return done.future;
}

Future<Result> swarm(int n) async {
  final inbox = RawReceivePort();
  final rssBefore = ProcessInfo.currentRss;
  final start = now();
  for (var i = 0; i < n; i++) {
    unawaited(Isolate.spawn(swarmWorker, inbox.sendPort));
  }
  final peers = await collect<SendPort>(inbox, n);
  final growth = ProcessInfo.currentRss - rssBefore;
  for (final (index, peer) in peers.indexed) {
    peer.send(index);
  }
  final answers = await collect<int>(inbox, n);
  inbox.close();
  return {
    'check': answers.reduce((a, b) => a + b),
    'seconds': secondsSince(start),
    'kib_per_isolate': growth / 1024 / n,
  };
}

/// Each workload and its default N.
const workloads = <String, (FutureOr<Result> Function(int), int)>{
  'trees': (trees, 20),
  'window': (window, 200000),
  'cache': (cache, 1000000),
  'neighbour': (neighbour, 1000000),
  'pingpong': (pingpong, 200000),
  'stream': (stream, 5000000),
  'graph': (graph, 100000),
  'spawn': (spawn, 5000),
  'swarm': (swarm, 2000),
  'crowd-pingpong': (crowdPingpong, 160000),
  'crowd-stream': (crowdStream, 3200000),
};

/// What N must be a multiple of.
const steps = {
  'stream': 1000,
  'crowd-pingpong': crowdPairs,
  'crowd-stream': crowdPairs * 1000,
};

Never usage() {
  stderr.writeln('usage: bench ${workloads.keys.join('|')} [N]');
  exit(2);
}

Future<void> main(List<String> arguments) async {
  if (arguments.isEmpty || arguments.length > 2) usage();
  final name = arguments[0];
  final (run, defaultN) = workloads[name] ?? usage();
  final n = arguments.length == 2 ? int.tryParse(arguments[1]) : defaultN;
  if (n == null || n < 1 || n % (steps[name] ?? 1) != 0) usage();
  print(jsonEncode({'workload': name, 'n': n, ...await run(n)}));
}
