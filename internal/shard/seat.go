package shard

import (
	"net"
	"os"
)

// Identify returns the identity and the seat of the process that has a listener. No other process can have that seat
// until the listener is closed, since it is one port of one network stack.
func Identify(listener net.Listener) (identity, seat string) {
	host, _ := os.Hostname() // without one, the address and the seat still tell replicas apart
	return host + "/" + listener.Addr().String(), networkStack()
}
