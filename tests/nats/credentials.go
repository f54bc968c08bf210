// Makes a throwaway operator, account and user. Writes the user's credentials to the file that is
// its argument, and prints the lines that make a server trust them.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	operator := must(nkeys.CreateOperator())
	account := must(nkeys.CreateAccount())
	user := must(nkeys.CreateUser())
	accountKey := must(account.PublicKey())

	userClaims := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
	credentials := must(jwt.FormatUserConfig(userClaims, must(user.Seed())))
	if err := os.WriteFile(os.Args[1], credentials, 0o600); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("operator: %q\nresolver: MEMORY\nresolver_preload: {%s: %q}\n",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)),
		accountKey, must(jwt.NewAccountClaims(accountKey).Encode(operator)))
}
