// The workloads of docs/workloads.md in Go. An isolate is a goroutine, a port is a
// channel, and messages are passed as pointers into the one shared heap.
package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

type figure struct {
	name  string
	value float64
}

type result struct {
	check   int
	elapsed time.Duration
	figures []figure
}

func millis(name string, d time.Duration) figure {
	return figure{name, float64(d) / float64(time.Millisecond)}
}

// xorshift is the state of xorshift32.
type xorshift uint32

func (s *xorshift) next() uint32 {
	x := *s
	x ^= x << 13
	x ^= x >> 17
	x ^= x << 5
	*s = x
	return uint32(x)
}

// laps tracks the longest run of 100 steps.
type laps struct {
	start         time.Time
	last, longest time.Duration
	steps         int
}

func (l *laps) step() {
	if l.steps++; l.steps == 100 {
		l.lap()
	}
}

func (l *laps) lap() {
	now := time.Since(l.start)
	l.longest = max(l.longest, now-l.last)
	l.last, l.steps = now, 0
}

type node struct{ left, right *node }

func build(depth int) *node {
	if depth == 0 {
		return &node{}
	}
	return &node{build(depth - 1), build(depth - 1)}
}

func (t *node) count() int {
	if t.left == nil {
		return 1
	}
	return 1 + t.left.count() + t.right.count()
}

func trees(n int) result {
	start := time.Now()
	check := build(n + 1).count()
	kept := build(n)
	for depth := 4; depth <= n; depth += 2 {
		for range 1 << (n - depth + 4) {
			check += build(depth).count()
		}
	}
	check += kept.count()
	return result{check, time.Since(start), nil}
}

func window(n int) result {
	start := time.Now()
	slots := make([]*[1024]byte, n)
	laps := laps{start: time.Now()}
	for i := range 10 * n {
		slots[i%n] = (*[1024]byte)(bytes.Repeat([]byte{byte(i)}, 1024))
		laps.step()
	}
	laps.lap()
	check := 0
	for _, data := range slots {
		check += int(data[0])
	}
	return result{check, time.Since(start), []figure{millis("max_ms", laps.longest)}}
}

type cell struct {
	next *cell
	data []byte
}

func chain(rand *xorshift) *cell {
	var head *cell
	for range 1 + rand.next()%4 {
		r := rand.next()
		head = &cell{head, bytes.Repeat([]byte{byte(r >> 8)}, int(16+r%113))}
	}
	return head
}

func cache(n int) result {
	start := time.Now()
	rand := xorshift(2463534242)
	slots := make([]*cell, n)
	laps := laps{start: time.Now()}
	for k := range slots {
		slots[k] = chain(&rand)
		laps.step()
	}
	check := 0
	for range 10 * n {
		k := rand.next() % uint32(n)
		if rand.next()%2 == 1 {
			slots[k] = chain(&rand)
		} else {
			for c := slots[k]; c != nil; c = c.next {
				check += len(c.data) + int(c.data[0])
			}
		}
		laps.step()
	}
	laps.lap()
	return result{check, time.Since(start), []figure{millis("max_ms", laps.longest)}}
}

func neighbour(n int) result {
	start := time.Now()
	done := make(chan int, 1)
	go func() { done <- cache(n).check }()
	var longest, stalled time.Duration
	last := time.Since(start)
	frames := 0
	for frames%64 != 0 || frames == 0 || len(done) == 0 {
		if build(10).count() != 2047 {
			panic("wrong node count")
		}
		now := time.Since(start)
		frame := now - last
		last = now
		longest = max(longest, frame)
		if frame > time.Millisecond {
			stalled += frame
		}
		frames++
	}
	return result{<-done, time.Since(start), []figure{
		millis("max_ms", longest), millis("stalled_ms", stalled), {"frames", float64(frames)},
	}}
}

func text(i int) string { return fmt.Sprintf("%016d", i) }

// launch runs f in a new goroutine and returns once that has started.
func launch(f func()) {
	started := make(chan struct{})
	go func() {
		close(started)
		f()
	}()
	<-started
}

func pingpong(n int) result {
	type record struct {
		seq  int
		text string
	}
	pings, pongs := make(chan *record), make(chan *record)
	defer close(pings)
	launch(func() {
		for ping := range pings {
			pongs <- &record{ping.seq + 1, ping.text}
		}
	})
	payload := text(7)
	start := time.Now()
	check := 0
	for i := range n {
		pings <- &record{i, payload}
		pong := <-pongs
		check += pong.seq + len(pong.text)
	}
	return result{check, time.Since(start), nil}
}

const (
	ackEvery   = 1000
	maxUnacked = 10000
)

func stream(n int) result {
	type record struct {
		seq   int
		value float64
		text  string
	}
	records := make(chan *record, maxUnacked)
	acks := make(chan int, maxUnacked/ackEvery) // Each holds the sum so far.
	launch(func() {
		sum := 0
		for range n / ackEvery {
			for range ackEvery {
				r := <-records
				sum += r.seq + len(r.text)
			}
			acks <- sum
		}
	})
	payload := text(7)
	start := time.Now()
	check, acked := 0, 0
	for i := range n {
		if i-acked == maxUnacked {
			check = <-acks
			acked += ackEvery
		}
		records <- &record{i, float64(i) * 0.5, payload}
	}
	for ; acked < n; acked += ackEvery {
		check = <-acks
	}
	return result{check, time.Since(start), nil}
}

func graph(n int) result {
	type record struct {
		id    int
		score float64
		name  string
		tags  []string
	}
	records := make([]*record, n)
	for i := range records {
		tags := []string{text(3 * i), text(3*i + 1), text(3*i + 2)}
		records[i] = &record{i, float64(i) * 0.5, text(i), tags}
	}
	graphs, answers := make(chan []*record, 1), make(chan int)
	defer close(graphs)
	launch(func() {
		for received := range graphs {
			sum := 0
			for _, r := range received {
				sum += r.id + len(r.name)
				for _, tag := range r.tags {
					sum += len(tag)
				}
			}
			answers <- sum
		}
	})
	start := time.Now()
	check := 0
	var longest time.Duration
	for range 20 {
		before := time.Now()
		graphs <- records
		longest = max(longest, time.Since(before))
		check += <-answers
	}
	return result{check, time.Since(start), []figure{millis("send_max_ms", longest)}}
}

func spawn(n int) result {
	start := time.Now()
	indexes := make(chan int)
	check := 0
	for i := range n {
		go func() { indexes <- i }()
		check += <-indexes
	}
	return result{check, time.Since(start), nil}
}

func rssKiB() int {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		panic(err)
	}
	var size, resident int
	if _, err := fmt.Sscan(string(statm), &size, &resident); err != nil {
		panic(err)
	}
	return resident * os.Getpagesize() / 1024
}

func swarm(n int) result {
	before := rssKiB()
	start := time.Now()
	arrivals, answers := make(chan chan int, n), make(chan int, n)
	for range n {
		go func() {
			port := make(chan int, 1)
			arrivals <- port
			answers <- <-port
		}()
	}
	ports := make([]chan int, n)
	for i := range ports {
		ports[i] = <-arrivals
	}
	growth := rssKiB() - before
	for i, port := range ports {
		port <- i
	}
	check := 0
	for range n {
		check += <-answers
	}
	return result{check, time.Since(start), []figure{{"kib_per_isolate", float64(growth) / float64(n)}}}
}

type record struct {
	seq  int
	text string
}

func ring(n int) result {
	const size = 1000
	var members [size]chan *record
	for i := range members {
		members[i] = make(chan *record, 1)
	}
	done := make(chan int)
	for i := range members {
		launch(func() {
			for token := range members[i] {
				if token.seq == 0 {
					done <- i + len(token.text)
				} else {
					members[(i+1)%size] <- &record{token.seq - 1, token.text}
				}
			}
		})
	}
	start := time.Now()
	members[0] <- &record{n, text(7)}
	check := <-done
	return result{check, time.Since(start), nil}
}

func skynetMember(parent chan int, first, size int) {
	if size == 1 {
		parent <- first
		return
	}
	parts := min(size, 10)
	sums := make(chan int, parts)
	for j := range parts {
		from := size * j / parts
		go skynetMember(sums, first+from, size*(j+1)/parts-from)
	}
	sum := 0
	for range parts {
		sum += <-sums
	}
	parent <- sum
}

func skynet(n int) result {
	start := time.Now()
	sums := make(chan int)
	go skynetMember(sums, 0, n)
	check := <-sums
	return result{check, time.Since(start), nil}
}

func big(n int) result {
	const size = 120
	type pingMessage struct {
		from chan *pingMessage // nil in a pong
		seq  int
	}
	start := time.Now()
	var members [size]chan *pingMessage
	for i := range members {
		members[i] = make(chan *pingMessage, size+1)
	}
	sums := make(chan int, size)
	for i, inbox := range members {
		go func() {
			rand := xorshift(2463534242 + i)
			left, sum := n, 0
			members[rand.next()%size] <- &pingMessage{inbox, left}
			for got := range inbox {
				if got.from != nil {
					got.from <- &pingMessage{nil, got.seq + i}
					continue
				}
				sum += got.seq
				if left--; left == 0 {
					sums <- sum
				} else {
					members[rand.next()%size] <- &pingMessage{inbox, left}
				}
			}
		}()
	}
	check := 0
	for range size {
		check += <-sums
	}
	return result{check, time.Since(start), nil}
}

func sessions(n int) result {
	before := rssKiB()
	start := time.Now()
	sums := make(chan int, 1024)
	members := make([]chan *record, n)
	for i := range members {
		members[i] = make(chan *record, 4)
		go func() {
			name := text(i)
			var kept [4]*record
			for got := range members[i] {
				if got != nil {
					kept = [4]*record{got, kept[0], kept[1], kept[2]}
					continue
				}
				sum := len(name)
				for _, k := range kept {
					if k != nil {
						sum += k.seq
					}
				}
				sums <- sum
			}
		}()
	}
	rand, payload := xorshift(2463534242), text(7)
	for i := range 8 * n {
		members[rand.next()%uint32(n)] <- &record{i, payload}
	}
	for _, member := range members {
		member <- nil
	}
	check := 0
	for range n {
		check += <-sums
	}
	return result{check, time.Since(start), []figure{{"kib_per_isolate", float64(rssKiB()-before) / float64(n)}}}
}

func crowdedNeighbour(n int) result {
	const tickerCount = 1000
	start := time.Now()
	var stopped atomic.Bool
	reports := make(chan []time.Duration, tickerCount)
	for i := range tickerCount {
		go func() {
			var delays []time.Duration
			for timeout := time.Duration(1+i%10) * time.Millisecond; !stopped.Load(); timeout = 10 * time.Millisecond {
				deadline := time.Now().Add(timeout)
				time.Sleep(timeout)
				delays = append(delays, time.Since(deadline))
				if build(4).count() != 31 {
					panic("wrong node count")
				}
			}
			reports <- delays
		}()
	}
	checks := make(chan int)
	workerCount, check := runtime.GOMAXPROCS(0), 0
	for range workerCount {
		go func() { checks <- cache(n).check }()
	}
	for range workerCount {
		check = <-checks
	}
	elapsed := time.Since(start)
	stopped.Store(true)
	var delays []time.Duration
	for range tickerCount {
		delays = append(delays, <-reports...)
	}
	slices.Sort(delays)
	return result{check, elapsed, []figure{
		millis("p99_late_ms", delays[len(delays)*99/100]), millis("max_late_ms", delays[len(delays)-1]),
	}}
}

func lookup(n int) result {
	const readerCount = 8
	type entry struct {
		id   int
		name string
	}
	index := map[string]*entry{}
	for i := range n {
		index[text(i)] = &entry{i, text(3 * i)}
	}
	var published atomic.Pointer[map[string]*entry]
	var requests [readerCount]chan struct{}
	sums := make(chan int)
	for i := range requests {
		rand, keys := xorshift(2463534242+i), make([]string, n/10)
		for k := range keys {
			keys[k] = text(int(rand.next() % uint32(n)))
		}
		requests[i] = make(chan struct{})
		go func() {
			for range requests[i] {
				current, sum := *published.Load(), 0
				for _, key := range keys {
					sum += current[key].id
				}
				sums <- sum
			}
		}()
	}
	start, check := time.Now(), 0
	var publishTimes []time.Duration
	for version := 1; version <= 5; version++ {
		index["version"] = &entry{id: version}
		before := time.Now()
		clone := maps.Clone(index)
		published.Store(&clone)
		publishTimes = append(publishTimes, time.Since(before))
		for _, request := range requests {
			request <- struct{}{}
		}
		for range requests {
			check += <-sums
		}
	}
	slices.Sort(publishTimes)
	return result{check, time.Since(start), []figure{millis("publish_ms", publishTimes[2])}}
}

var workloads = map[string]struct {
	defaultN int
	run      func(n int) result
}{
	"trees":     {20, trees},
	"window":    {200_000, window},
	"cache":     {1_000_000, cache},
	"neighbour": {1_000_000, neighbour},
	"pingpong":  {200_000, pingpong},
	"stream":    {5_000_000, stream},
	"graph":     {100_000, graph},
	"spawn":     {5000, spawn},
	"swarm":     {2000, swarm},
	"ring":      {10_000_000, ring},
	"skynet":    {500_000, skynet},
	"big":       {20_000, big},
	"sessions":  {500_000, sessions},
	"lookup":    {1_000_000, lookup},

	"crowded-neighbour": {300_000, crowdedNeighbour},
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: bench trees|window|cache|neighbour|pingpong|stream|graph|spawn|swarm|ring|skynet|big|sessions|lookup|crowded-neighbour [N]")
	os.Exit(2)
}

func main() {
	if len(os.Args) < 2 || len(os.Args) > 3 {
		usage()
	}
	name := os.Args[1]
	workload, known := workloads[name]
	n := workload.defaultN
	var err error
	if len(os.Args) == 3 {
		n, err = strconv.Atoi(os.Args[2])
	}
	if !known || err != nil || n < 1 || name == "stream" && n%ackEvery != 0 {
		usage()
	}
	r := workload.run(n)
	fmt.Printf(`{"workload":%q,"n":%d,"check":%d,"seconds":%.6f`, name, n, r.check, r.elapsed.Seconds())
	for _, f := range r.figures {
		fmt.Printf(`,%q:%s`, f.name, strconv.FormatFloat(f.value, 'f', -1, 64))
	}
	fmt.Println("}")
}
