%% The workloads of docs/workloads.md in Erlang.
%% Usage: erl -noshell -s bench main -extra WORKLOAD [N]
-module(bench).
-export([main/0, tree/2]).

-compile({inline, [rand/1, step/2]}).

-record(cell, {next :: #cell{} | nil, bytes :: binary()}).
-record(ping, {seq :: integer(), text :: binary()}).
-record(sample, {seq :: integer(), value :: float(), text :: binary()}).
-record(item, {id :: integer(), score :: float(), name :: binary(),
               tags :: {binary(), binary(), binary()}}).

%% A workload's check, seconds and own figures.
-type result() :: #{atom() => number()}.
-type tree() :: {nil, nil} | {tree(), tree()}.
%% When the last lap ended and the longest lap, in nanoseconds.
-type laps() :: {integer(), integer()}.

-spec main() -> no_return().
main() ->
    {Name, Run, N} = try parse(init:get_plain_arguments()) catch error:_ -> usage() end,
    Result = Run(N),
    io:put_chars([json:encode(Result#{workload => list_to_binary(Name), n => N}), $\n]),
    halt(0).

parse([Name]) ->
    {Name, Run, DefaultN} = lists:keyfind(Name, 1, workloads()),
    {Name, Run, DefaultN};
parse([Name, Size]) ->
    {Name, Run, _} = parse([Name]),
    N = list_to_integer(Size),
    true = N > 0 andalso (Name =/= "stream" orelse N rem 1000 =:= 0),
    {Name, Run, N}.

-spec usage() -> no_return().
usage() ->
    Names = lists:join("|", [Name || {Name, _, _} <- workloads()]),
    io:format(standard_error, "usage: bench ~s [N]~n", [Names]),
    halt(2).

%% Each workload and its default N.
-spec workloads() -> [{string(), fun((pos_integer()) -> result()), pos_integer()}].
workloads() ->
    [{"trees", fun trees/1, 20},
     {"window", fun window/1, 200000},
     {"cache", fun cache/1, 1000000},
     {"neighbour", fun neighbour/1, 1000000},
     {"pingpong", fun pingpong/1, 200000},
     {"stream", fun stream/1, 5000000},
     {"graph", fun graph/1, 100000},
     {"spawn", fun spawns/1, 5000},
     {"swarm", fun swarm/1, 2000},
     {"ring", fun ring/1, 10000000},
     {"skynet", fun skynet/1, 500000},
     {"big", fun big/1, 20000},
     {"sessions", fun sessions/1, 500000},
     {"crowded-neighbour", fun crowded_neighbour/1, 300000},
     {"lookup", fun lookup/1, 1000000}].

clock() -> erlang:monotonic_time(nanosecond).

seconds_since(Start) -> (clock() - Start) / 1.0e9.

%% Ends a lap if step I is the last of a hundred.
-spec step(non_neg_integer(), laps()) -> laps().
step(I, {Last, Max}) when I rem 100 =:= 99 ->
    Now = clock(),
    {Now, max(Max, Now - Last)};
step(_, Laps) ->
    Laps.

%% Xorshift32: the result is also the next state.
-spec rand(pos_integer()) -> pos_integer().
rand(X0) ->
    X1 = (X0 bxor (X0 bsl 13)) band 16#ffffffff,
    X2 = X1 bxor (X1 bsr 17),
    (X2 bxor (X2 bsl 5)) band 16#ffffffff.

-spec text(non_neg_integer()) -> binary().
text(I) ->
    Digits = integer_to_binary(I),
    iolist_to_binary([binary:copy(<<"0">>, 16 - byte_size(Digits)), Digits]).

%%% Heap

%% Exported, with Empty as an argument, so that each leaf is allocated: the compiler
%% would make {nil, nil} one shared literal.
-spec tree(non_neg_integer(), nil) -> tree().
tree(0, Empty) -> {Empty, Empty};
tree(Depth, Empty) -> {tree(Depth - 1, Empty), tree(Depth - 1, Empty)}.

count({nil, _}) -> 1;
count({Left, Right}) -> 1 + count(Left) + count(Right).

-spec trees(pos_integer()) -> result().
trees(N) ->
    Start = clock(),
    First = count(tree(N + 1, nil)),
    Kept = tree(N, nil),
    Sums = [count_trees(1 bsl (N - D + 4), D, 0) || D <- lists:seq(4, max(N, 3), 2)],
    Check = First + lists:sum(Sums) + count(Kept),
    #{check => Check, seconds => seconds_since(Start)}.

count_trees(0, _, Sum) -> Sum;
count_trees(Left, Depth, Sum) -> count_trees(Left - 1, Depth, Sum + count(tree(Depth, nil))).

%% Built from 64-byte blocks, as binary:copy/2 of a single byte is slow.
-spec filled(pos_integer(), byte()) -> binary().
filled(Size, Byte) ->
    W = Byte * 16#01010101,
    Block = <<W:32, W:32, W:32, W:32, W:32, W:32, W:32, W:32,
              W:32, W:32, W:32, W:32, W:32, W:32, W:32, W:32>>,
    if
        Size =< 64 -> binary_part(Block, 0, Size);
        Size =< 128 -> <<Block:(Size - 64)/binary, Block/binary>>;
        Size rem 64 =:= 0 -> binary:copy(Block, Size div 64)
    end.

%% The slots of window and cache are the process dictionary's keys 0 to N-1.
-spec window(pos_integer()) -> result().
window(N) ->
    Start = clock(),
    {_, Max} = window(0, N, {clock(), 0}),
    Check = first_bytes(N, 0),
    #{check => Check, seconds => seconds_since(Start), max_ms => Max / 1.0e6}.

window(I, N, Laps) when I =:= 10 * N ->
    Laps;
window(I, N, Laps) ->
    put(I rem N, filled(1024, I band 255)),
    window(I + 1, N, step(I, Laps)).

first_bytes(0, Sum) -> Sum;
first_bytes(K, Sum) -> first_bytes(K - 1, Sum + binary:first(get(K - 1))).

-spec cache(pos_integer()) -> result().
cache(N) ->
    Start = clock(),
    {Check, {_, Max}} = cache(0, N, 2463534242, 0, {clock(), 0}),
    #{check => Check, seconds => seconds_since(Start), max_ms => Max / 1.0e6}.

cache(I, N, X0, Sum, Laps) when I < N ->
    X1 = put_chain(I, X0),
    cache(I + 1, N, X1, Sum, step(I, Laps));
cache(I, N, X0, Sum, Laps) when I < 11 * N ->
    X1 = rand(X0),
    X2 = rand(X1),
    case X2 band 1 of
        1 -> cache(I + 1, N, put_chain(X1 rem N, X2), Sum, step(I, Laps));
        0 -> cache(I + 1, N, X2, walk(get(X1 rem N), Sum), step(I, Laps))
    end;
cache(_, _, _, Sum, Laps) ->
    {Sum, Laps}.

%% Stores a new chain in slot K and returns the next state of rand/1.
put_chain(K, X0) ->
    X = rand(X0),
    put_chain(K, X, 1 + X rem 4, nil).

put_chain(K, X, 0, Head) ->
    put(K, Head),
    X;
put_chain(K, X, Left, Head) ->
    R = rand(X),
    Bytes = filled(16 + R rem 113, (R bsr 8) band 255),
    put_chain(K, R, Left - 1, #cell{next = Head, bytes = Bytes}).

walk(nil, Sum) ->
    Sum;
walk(#cell{next = Next, bytes = Bytes}, Sum) ->
    walk(Next, Sum + byte_size(Bytes) + binary:first(Bytes)).

%%% Isolation

-spec neighbour(pos_integer()) -> result().
neighbour(N) ->
    Parent = self(),
    Start = clock(),
    spawn_link(fun() -> Parent ! {done, map_get(check, cache(N))} end),
    Result = frames(1, clock(), 0, 0),
    Result#{seconds => seconds_since(Start)}.

frames(Frame, Last, Max0, Stalled0) ->
    2047 = count(tree(10, nil)),
    Now = clock(),
    Length = Now - Last,
    Max = max(Max0, Length),
    Stalled = if Length > 1000000 -> Stalled0 + Length; true -> Stalled0 end,
    case Frame rem 64 =:= 0 andalso receive {done, _} = Done -> Done after 0 -> false end of
        false ->
            frames(Frame + 1, Now, Max, Stalled);
        {done, Check} ->
            #{check => Check, max_ms => Max / 1.0e6, stalled_ms => Stalled / 1.0e6,
              frames => Frame}
    end.

%%% Messages

%% Runs Worker in a new process and waits until it is ready.
-spec connect(fun((pid()) -> no_return())) -> pid().
connect(Worker) ->
    Parent = self(),
    Peer = spawn_link(fun() -> Parent ! ready, Worker(Parent) end),
    receive ready -> Peer end.

-spec pingpong(pos_integer()) -> result().
pingpong(N) ->
    Peer = connect(fun pingpong_worker/1),
    Text = text(7),
    Start = clock(),
    Check = pingpong(Peer, Text, 0, N, 0),
    #{check => Check, seconds => seconds_since(Start)}.

pingpong(_, _, N, N, Sum) ->
    Sum;
pingpong(Peer, Text, I, N, Sum) ->
    Peer ! #ping{seq = I, text = Text},
    receive
        #ping{seq = Seq, text = Echo} ->
            pingpong(Peer, Text, I + 1, N, Sum + Seq + byte_size(Echo))
    end.

pingpong_worker(Parent) ->
    receive #ping{seq = Seq, text = Text} -> Parent ! #ping{seq = Seq + 1, text = Text} end,
    pingpong_worker(Parent).

-spec stream(pos_integer()) -> result().
stream(N) ->
    Peer = connect(fun(Parent) -> stream_worker(Parent, 1000, 0) end),
    Text = text(7),
    Start = clock(),
    Check = stream(Peer, Text, 0, 0, N),
    #{check => Check, seconds => seconds_since(Start)}.

stream(Peer, Text, Sent, Acked, N) when Sent < N, Sent - Acked < 10000 ->
    Peer ! #sample{seq = Sent, value = Sent * 0.5, text = Text},
    stream(Peer, Text, Sent + 1, Acked, N);
stream(Peer, Text, Sent, Acked, N) ->
    receive
        {ack, Sum} when Acked + 1000 =:= N -> Sum;
        {ack, _} -> stream(Peer, Text, Sent, Acked + 1000, N)
    end.

%% Acknowledges every 1000 samples with the sum so far.
stream_worker(Parent, 0, Sum) ->
    Parent ! {ack, Sum},
    stream_worker(Parent, 1000, Sum);
stream_worker(Parent, Left, Sum) ->
    receive
        #sample{seq = Seq, text = Text} ->
            stream_worker(Parent, Left - 1, Sum + Seq + byte_size(Text))
    end.

-spec graph(pos_integer()) -> result().
graph(N) ->
    Peer = connect(fun graph_worker/1),
    Items = [#item{id = I, score = I * 0.5, name = text(I),
                   tags = {text(3 * I), text(3 * I + 1), text(3 * I + 2)}}
             || I <- lists:seq(0, N - 1)],
    Start = clock(),
    {Sums, Sends} = lists:unzip([graph_round(Peer, Items) || _ <- lists:seq(1, 20)]),
    #{check => lists:sum(Sums), seconds => seconds_since(Start),
      send_max_ms => lists:max(Sends) / 1.0e6}.

graph_round(Peer, Items) ->
    Before = clock(),
    Peer ! Items,
    Send = clock() - Before,
    receive {sum, Sum} -> {Sum, Send} end.

graph_worker(Parent) ->
    receive Items -> Parent ! {sum, lists:foldl(fun add_item/2, 0, Items)} end,
    graph_worker(Parent).

add_item(#item{id = Id, name = Name, tags = {A, B, C}}, Sum) ->
    Sum + Id + byte_size(Name) + byte_size(A) + byte_size(B) + byte_size(C).

-spec spawns(pos_integer()) -> result().
spawns(N) ->
    Start = clock(),
    Check = spawns(self(), 0, N, 0),
    #{check => Check, seconds => seconds_since(Start)}.

spawns(_, N, N, Sum) ->
    Sum;
spawns(Parent, I, N, Sum) ->
    spawn(fun() -> Parent ! I end),
    receive Index -> spawns(Parent, I + 1, N, Sum + Index) end.

-spec swarm(pos_integer()) -> result().
swarm(N) ->
    Parent = self(),
    Indexes = lists:seq(0, N - 1),
    RssBefore = rss_kib(),
    Start = clock(),
    _ = [spawn(fun() -> swarm_worker(Parent) end) || _ <- Indexes],
    Peers = [receive {port, Peer} -> Peer end || _ <- Indexes],
    Growth = rss_kib() - RssBefore,
    _ = [Peer ! Index || Peer <- Peers && Index <- Indexes],
    Check = lists:sum([receive {index, Index} -> Index end || _ <- Indexes]),
    #{check => Check, seconds => seconds_since(Start), kib_per_isolate => Growth / N}.

swarm_worker(Parent) ->
    Parent ! {port, self()},
    receive Index -> Parent ! {index, Index} end.

%%% Actors

-spec ring(pos_integer()) -> result().
ring(N) ->
    Parent = self(),
    Members = [spawn(fun() -> receive {next, Next} -> ring_member(Parent, I, Next) end end)
               || I <- lists:seq(0, 999)],
    _ = [Member ! {next, Next} || Member <- Members && Next <- tl(Members) ++ [hd(Members)]],
    Start = clock(),
    hd(Members) ! #ping{seq = N, text = text(7)},
    receive Check -> #{check => Check, seconds => seconds_since(Start)} end.

ring_member(Parent, Index, Next) ->
    receive
        #ping{seq = 0, text = Text} -> Parent ! Index + byte_size(Text);
        #ping{seq = Left, text = Text} -> Next ! #ping{seq = Left - 1, text = Text}
    end,
    ring_member(Parent, Index, Next).

-spec skynet(pos_integer()) -> result().
skynet(N) ->
    Parent = self(),
    Start = clock(),
    spawn(fun() -> skynet(Parent, 0, N) end),
    receive Check -> #{check => Check, seconds => seconds_since(Start)} end.

skynet(Parent, First, 1) ->
    Parent ! First;
skynet(Parent, First, Size) ->
    Self = self(),
    Parts = min(Size, 10),
    Children = [spawn(fun() ->
                    From = Size * J div Parts,
                    skynet(Self, First + From, Size * (J + 1) div Parts - From)
                end) || J <- lists:seq(0, Parts - 1)],
    Parent ! lists:sum([receive Sum -> Sum end || _ <- Children]).

-spec big(pos_integer()) -> result().
big(N) ->
    Parent = self(),
    Start = clock(),
    Members = [spawn(fun() ->
                   receive {all, All} -> big_ask(Parent, I, All, N, 2463534242 + I, 0) end
               end) || I <- lists:seq(0, 119)],
    All = list_to_tuple(Members),
    _ = [Member ! {all, All} || Member <- Members],
    Check = lists:sum([receive Sum -> Sum end || _ <- Members]),
    #{check => Check, seconds => seconds_since(Start)}.

big_ask(Parent, Index, All, 0, X, Sum) ->
    Parent ! Sum,
    big_serve(Parent, Index, All, 0, X, Sum);
big_ask(Parent, Index, All, Left, X0, Sum) ->
    X = rand(X0),
    element(1 + X rem 120, All) ! {ping, self(), Left},
    big_serve(Parent, Index, All, Left, X, Sum).

big_serve(Parent, Index, All, Left, X, Sum) ->
    receive
        {ping, From, Seq} ->
            From ! {pong, Seq + Index},
            big_serve(Parent, Index, All, Left, X, Sum);
        {pong, Seq} ->
            big_ask(Parent, Index, All, Left - 1, X, Sum + Seq)
    end.

-spec sessions(pos_integer()) -> result().
sessions(N) ->
    Parent = self(),
    RssBefore = rss_kib(),
    Start = clock(),
    All = list_to_tuple([spawn(fun() -> session(Parent, text(I), nil, nil, nil, nil) end)
                         || I <- lists:seq(0, N - 1)]),
    send_notes(All, text(7), 0, 8 * N, 2463534242),
    Members = tuple_to_list(All),
    _ = [Member ! report || Member <- Members],
    Check = lists:sum([receive Sum -> Sum end || _ <- Members]),
    #{check => Check, seconds => seconds_since(Start),
      kib_per_isolate => (rss_kib() - RssBefore) / N}.

send_notes(_, _, Total, Total, _) ->
    ok;
send_notes(All, Text, I, Total, X0) ->
    X = rand(X0),
    element(1 + X rem tuple_size(All), All) ! #ping{seq = I, text = Text},
    send_notes(All, Text, I + 1, Total, X).

session(Parent, Name, A, B, C, D) ->
    receive
        #ping{} = Note ->
            session(Parent, Name, Note, A, B, C);
        report ->
            Parent ! byte_size(Name) + lists:sum([Seq || #ping{seq = Seq} <- [A, B, C, D]]),
            session(Parent, Name, A, B, C, D)
    end.

-spec crowded_neighbour(pos_integer()) -> result().
crowded_neighbour(N) ->
    Parent = self(),
    Start = clock(),
    Tickers = [spawn(fun() -> run_ticker(Parent, 1 + I rem 10, []) end) || I <- lists:seq(0, 999)],
    Workers = [spawn(fun() -> Parent ! {done, map_get(check, cache(N))} end)
               || _ <- lists:seq(1, erlang:system_info(schedulers_online))],
    [Check | _] = [receive {done, Sum} -> Sum end || _ <- Workers],
    Seconds = seconds_since(Start),
    _ = [Ticker ! report || Ticker <- Tickers],
    Delays = lists:sort(lists:append([receive {delays, Part} -> Part end || _ <- Tickers])),
    #{check => Check, seconds => Seconds, max_late_ms => lists:last(Delays) / 1.0e6,
      p99_late_ms => lists:nth(1 + length(Delays) * 99 div 100, Delays) / 1.0e6}.

run_ticker(Parent, TimeoutMs, Delays) ->
    Deadline = clock() + TimeoutMs * 1000000,
    receive
        report -> Parent ! {delays, Delays}
    after TimeoutMs ->
        Delay = clock() - Deadline,
        31 = count(tree(4, nil)),
        run_ticker(Parent, 10, [Delay | Delays])
    end.

-spec lookup(pos_integer()) -> result().
lookup(N) ->
    Parent = self(),
    Index = maps:from_list([{text(I), {I, text(3 * I)}} || I <- lists:seq(0, N - 1)]),
    Readers = [spawn(fun() ->
                   Keys = make_keys(N div 10, N, 2463534242 + I),
                   Parent ! ready,
                   run_reader(Parent, Keys)
               end) || I <- lists:seq(0, 7)],
    _ = [receive ready -> ok end || _ <- Readers],
    Start = clock(),
    {PublishTimes, Sums} = lists:unzip([run_lookup_round(Index#{<<"version">> => {Version, <<>>}}, Readers)
                                        || Version <- lists:seq(1, 5)]),
    #{check => lists:sum(Sums), seconds => seconds_since(Start),
      publish_ms => lists:nth(3, lists:sort(PublishTimes)) / 1.0e6}.

run_lookup_round(Index, Readers) ->
    Start = clock(),
    persistent_term:put(index, Index),
    PublishTime = clock() - Start,
    _ = [Reader ! read || Reader <- Readers],
    {PublishTime, lists:sum([receive {sum, Sum} -> Sum end || _ <- Readers])}.

make_keys(0, _, _) ->
    [];
make_keys(Count, N, X0) ->
    X = rand(X0),
    [text(X rem N) | make_keys(Count - 1, N, X)].

run_reader(Parent, Keys) ->
    receive read -> ok end,
    Index = persistent_term:get(index),
    Parent ! {sum, lists:foldl(fun(Key, Sum) -> Sum + element(1, map_get(Key, Index)) end, 0, Keys)},
    run_reader(Parent, Keys).

%% The resident set size, on Linux.
rss_kib() ->
    {ok, Status} = file:read_file("/proc/self/status"),
    [_, Rest] = binary:split(Status, <<"VmRSS:">>),
    [Kib | _] = binary:split(Rest, [<<" ">>, <<"\t">>], [global, trim_all]),
    binary_to_integer(Kib).
