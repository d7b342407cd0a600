package link

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"strings"
	"time"
	"unicode"

	"github.com/fxamacker/cbor/v2"

	"github.com/legate-mesh/legate/internal/model"
)

// A token's text is tokenPrefix and then, in unpadded URL-safe base64, a CBOR
// tokenBody followed by its CRC-32. The digit in the prefix is the format.
const (
	tokenFamily    = "lgt"
	tokenPrefix    = tokenFamily + "1_"
	maxTokenLength = 32 << 10
)

type tokenBody struct {
	_       struct{} `cbor:",toarray"`
	Seed    []byte
	Cluster Fingerprint
	Target  string
	CA      []byte
	Server  bool
	Node    string
	Expires int64 // Unix seconds
}

// Token is all that a node needs to join. Role, Node and Expires are there for
// people to inspect: the cluster goes by its own record.
type Token struct {
	Address Address
	Cluster Fingerprint
	Role    model.AgentRole
	Node    string
	Expires time.Time

	key ed25519.PrivateKey
}

// NewToken returns a token with a new key.
func NewToken(address Address, cluster Fingerprint, role model.AgentRole, node string, expires time.Time) *Token {
	return &Token{Address: address, Cluster: cluster, Role: role, Node: node, Expires: expires, key: ed25519.NewKeyFromSeed(NewSeed())}
}

// Key returns the token's public key, which is all that the cluster stores.
func (t *Token) Key() model.PublicKey { return publicHalf(t.key) }

// ID returns the token's public name.
func (t *Token) ID() string { return model.JoinTokenID(t.Key()) }

// String names the token without its secret.
func (t *Token) String() string { return "join token " + t.ID() }

// LogValue keeps the secret out of logs.
func (t *Token) LogValue() slog.Value { return slog.StringValue(t.ID()) }

// Encode returns the token's text, which is a secret.
func (t *Token) Encode() (string, error) {
	raw, err := cbor.Marshal(tokenBody{
		Seed: t.key.Seed(), Cluster: t.Cluster, Target: t.Address.Target, CA: []byte(t.Address.CA),
		Server: t.Role == model.RoleServer, Node: t.Node, Expires: t.Expires.Unix(),
	})
	if err != nil {
		return "", err
	}
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(raw), nil
}

var errCutToken = model.Invalid("the join token is cut short or damaged (its checksum does not match): copy all of it again")

// ParseToken reads a token's text. It forgives the spaces, line breaks and
// quotes that copying adds. Its errors never hold the text.
func ParseToken(text string) (*Token, error) {
	if len(text) > maxTokenLength {
		return nil, model.Invalid("the join token is longer than %d bytes, so it is not one", maxTokenLength)
	}
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("\ufeff\"'", r) {
			return -1
		}
		return r
	}, text)
	encoded, ok := strings.CutPrefix(text, tokenPrefix)
	switch {
	case ok:
	case text != "" && strings.HasPrefix(tokenPrefix, text):
		return nil, errCutToken
	case strings.HasPrefix(text, tokenFamily):
		return nil, model.Invalid("the join token has a format that this version of Legate does not know: upgrade this agent")
	default:
		return nil, model.Invalid("this is not a join token, or its start is cut off: one starts with %s, and legate join-token create makes it", tokenPrefix)
	}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(raw) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(raw[:end]) != binary.BigEndian.Uint32(raw[end:]) {
		return nil, errCutToken
	}
	var body tokenBody
	if err := cbor.Unmarshal(raw[:end], &body); err != nil {
		return nil, errCutToken
	}
	return body.token()
}

func (b *tokenBody) token() (*Token, error) {
	key, err := keyFromSeed(b.Seed)
	if err != nil || b.Cluster.IsZero() {
		return nil, errCutToken
	}
	address, err := ParseAddress(b.Target)
	if err != nil {
		return nil, model.Invalid("the join token's %w", err)
	}
	address.CA = string(b.CA)
	if _, err := address.Roots(); err != nil {
		return nil, errCutToken
	}
	t := &Token{Address: address, Cluster: b.Cluster, Role: model.RoleClient, Node: b.Node, Expires: time.Unix(b.Expires, 0).UTC(), key: key}
	if b.Server {
		t.Role = model.RoleServer
	}
	return t, nil
}
