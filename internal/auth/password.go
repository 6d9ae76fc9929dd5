package auth

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"fmt"
	"hash"
	"slices"
	"strings"
	"sync/atomic"
)

// The names of the hashing algorithms, as they stand in definitions.
const (
	PBKDF2       = "leveret_password_hashing_pbkdf2_sha256"
	RabbitSHA256 = "rabbit_password_hashing_sha256"
	RabbitSHA512 = "rabbit_password_hashing_sha512"
	RabbitMD5    = "rabbit_password_hashing_md5"
)

const (
	// A PBKDF2 hash is the number of rounds in 4 bytes, the salt, and the key.
	rounds          = 600_000
	maxRounds       = 10 * rounds
	saltBytes       = 16
	pbkdf2HashBytes = 4 + saltBytes + sha256.Size

	// One of RabbitMQ's is the salt, and the digest of the salt and the password.
	rabbitSaltBytes = 4
)

var rabbitDigests = map[string]func() hash.Hash{RabbitSHA256: sha256.New, RabbitSHA512: sha512.New, RabbitMD5: md5.New}

// fingerprintKey makes what is remembered of a secret worthless outside this process.
var fingerprintKey = []byte(rand.Text())

// Password is a salted hash. A nil one matches nothing.
type Password struct {
	Algorithm string `json:"algorithm"`
	Hash      []byte `json:"hash"`

	memo atomic.Pointer[[sha256.Size]byte] // the fingerprint of the password that matched
}

// NewPassword hashes a password. It is slow on purpose, and must not run on an event loop.
func NewPassword(text string) *Password {
	prefix := append(binary.BigEndian.AppendUint32(nil, rounds), make([]byte, saltBytes)...)
	rand.Read(prefix[4:])
	p := &Password{Algorithm: PBKDF2, Hash: prefix}
	p.Hash = p.derive(text)
	p.remember(text)
	return p
}

// PublicPassword hashes a password that everybody knows, which a slow hash could not protect.
func PublicPassword(text string) *Password {
	p := &Password{Algorithm: RabbitSHA256, Hash: make([]byte, rabbitSaltBytes)}
	rand.Read(p.Hash)
	p.Hash = p.derive(text)
	return p
}

// GeneratePassword makes a password of 130 random bits. Nobody can guess it, so it needs no slow hash either.
func GeneratePassword() (text string, hashed *Password) {
	text = rand.Text()
	return text, PublicPassword(text)
}

// ImportPassword checks a hash that was made elsewhere. An empty one gives nil: no password.
func ImportPassword(algorithm string, hashed []byte) (*Password, error) {
	want := pbkdf2HashBytes
	if digest, ok := rabbitDigests[algorithm]; ok {
		want = rabbitSaltBytes + digest().Size()
	} else if algorithm != PBKDF2 {
		return nil, fmt.Errorf("unknown hashing algorithm '%s'", algorithm)
	}
	switch {
	case len(hashed) == 0:
		return nil, nil
	case len(hashed) != want:
		return nil, fmt.Errorf("a %s hash has %d bytes, and this one has %d", algorithm, want, len(hashed))
	}
	if n := binary.BigEndian.Uint32(hashed); algorithm == PBKDF2 && (n == 0 || n > maxRounds) {
		return nil, fmt.Errorf("the hash asks for %d rounds, and the limit is 1 to %d", n, maxRounds)
	}
	return &Password{Algorithm: algorithm, Hash: hashed}, nil
}

// derive hashes text with p's algorithm and salt.
func (p *Password) derive(text string) []byte {
	if digest, ok := rabbitDigests[p.Algorithm]; ok {
		h, salt := digest(), slices.Clone(p.Hash[:rabbitSaltBytes])
		h.Write(salt)
		h.Write([]byte(text))
		return h.Sum(salt)
	}
	prefix := p.Hash[:4+saltBytes]
	// It fails only for a key length out of range.
	key, _ := pbkdf2.Key(sha256.New, text, prefix[4:], int(binary.BigEndian.Uint32(prefix)), sha256.Size)
	return slices.Concat(prefix, key)
}

// Fingerprint returns a quick digest, by which a secret can be recognised without being kept.
func Fingerprint(secret string) [sha256.Size]byte {
	h := hmac.New(sha256.New, fingerprintKey)
	h.Write([]byte(secret))
	return [sha256.Size]byte(h.Sum(nil))
}

func (p *Password) remember(text string) { p.memo.Store(new(Fingerprint(text))) }

// blank is true for NULs too, because PBKDF2 pads with them and so cannot tell them from nothing.
func blank(text string) bool { return strings.Trim(text, "\x00") == "" }

// Known reports, in microseconds, whether text is certainly the password. If not, ask Matches.
func (p *Password) Known(text string) bool {
	switch {
	case p == nil || blank(text): // RabbitMQ stores the hash of "" for users who have only a certificate
		return false
	case p.Algorithm != PBKDF2:
		return hmac.Equal(p.derive(text), p.Hash)
	}
	memo := p.memo.Load()
	return memo != nil && *memo == Fingerprint(text)
}

// decoy is hashed against when there is no slow hash to check, so that every refusal takes as long.
var decoy = &Password{Algorithm: PBKDF2, Hash: append(binary.BigEndian.AppendUint32(nil, rounds), make([]byte, saltBytes)...)}

// Matches reports whether text is the password. It may be slow, and must not run on an event loop.
func (p *Password) Matches(text string) bool {
	if p.Known(text) {
		return true
	}
	if p == nil || p.Algorithm != PBKDF2 || blank(text) {
		decoy.derive(text)
		return false
	}
	if !hmac.Equal(p.derive(text), p.Hash) {
		return false
	}
	p.remember(text)
	return true
}
