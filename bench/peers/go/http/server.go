// The index, session and static routes of cay-http, on net/http.
// Usage: go-http INDEX_FILE STATIC_DIRECTORY. With CHURN_MIB set, it also churns that much heap.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

type session struct {
	lock    sync.Mutex
	Total   int64 `json:"total"`
	Updates int64 `json:"updates"`
}

var (
	index    map[string]json.RawMessage
	sessions sync.Map
	jsonType = []string{"application/json"}
)

func writeJSON(w http.ResponseWriter, body []byte) {
	w.Header()["Content-Type"] = jsonType
	w.Write(body)
}

func getIndexEntry(w http.ResponseWriter, r *http.Request) {
	if body, ok := index[strings.TrimPrefix(r.URL.Path, "/index/")]; ok {
		writeJSON(w, body)
	} else {
		http.NotFound(w, r)
	}
}

func useSession(w http.ResponseWriter, r *http.Request) {
	var update struct{ Add int64 }
	if r.Method == http.MethodPost {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil || json.Unmarshal(body, &update) != nil {
			http.Error(w, "invalid JSON", http.StatusBadRequest)
			return
		}
	}
	entry, ok := sessions.Load(r.URL.Path)
	if !ok {
		entry, _ = sessions.LoadOrStore(r.URL.Path, &session{})
	}
	s := entry.(*session)
	s.lock.Lock()
	if r.Method == http.MethodPost {
		s.Total += update.Add
		s.Updates++
	}
	body, _ := json.Marshal(s)
	s.lock.Unlock()
	writeJSON(w, body)
}

// 64 bytes, as in bench/http/churn.c.
type node struct {
	next    *node
	payload [7]int64
}

func createList() (first *node) {
	for i := 0; i < 1024; i++ {
		first = &node{next: first}
	}
	return first
}

func startChurn(mebibytes int) {
	lists := make([]*node, mebibytes*16)
	for i := range lists {
		lists[i] = createList()
	}
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			for i := 0; i < 16; i++ {
				lists[rand.Intn(len(lists))] = createList()
			}
		}
	}()
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go-http INDEX_FILE STATIC_DIRECTORY")
	}
	text, err := os.ReadFile(os.Args[1])
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	if err != nil {
		log.Fatal(err)
	}
	if mebibytes, err := strconv.Atoi(os.Getenv("CHURN_MIB")); err == nil {
		startChurn(mebibytes)
	}
	http.HandleFunc("/index/", getIndexEntry)
	http.HandleFunc("/sessions/", useSession)
	http.Handle("/static/", http.StripPrefix("/static/", http.FileServer(http.Dir(os.Args[2]))))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	server := http.Server{ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	log.Fatal(server.Serve(listener))
}
