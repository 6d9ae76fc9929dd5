package front

import (
	"bufio"
	"io"
)

// maxGreetingBytes is more than any protocol lets a client send before it has logged in.
const maxGreetingBytes = 256 << 10

// NewGreetingScanner reads the pieces of a handshake from a client that is to be refused. size
// returns that of the first piece of data, or 0 until all of it is there.
func NewGreetingScanner(r io.Reader, size func(data []byte) (int, error)) *bufio.Scanner {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, maxGreetingBytes)
	scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
		n, err := size(data)
		if n == 0 || err != nil {
			return 0, nil, err
		}
		return n, data[:n], nil
	})
	return scanner
}
