// Calls the service in shop.c with stock NATS and CBOR libraries. Usage: client URL ITEM
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) != 3 || os.Args[1] == "" {
		log.Fatal("usage: client URL ITEM")
	}
	connection := must(nats.Connect(os.Args[1]))
	defer connection.Close()

	// A record is tag 27 around its type's name and its fields.
	fields := map[string]any{"item": os.Args[2], "count": 3}
	order := must(cbor.Marshal(cbor.Tag{Number: 27, Content: []any{"order", fields}}))
	reply := must(connection.Request("cay.1.name.shop.call", order, 10*time.Second))

	// The reply is ["CAY_OK", the answer], or another status and its detail.
	var outcome [2]any
	if err := cbor.Unmarshal(reply.Data, &outcome); err != nil || outcome[0] != "CAY_OK" {
		log.Fatal(outcome, err)
	}
	receipt := outcome[1].(cbor.Tag).Content.([]any)[1].(map[any]any)
	fmt.Printf("%s: %.2f\n", receipt["line"], receipt["total"])
}
