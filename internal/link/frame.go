package link

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/fxamacker/cbor/v2"
)

// MaxFrame bounds a message that describes one node.
const MaxFrame = 128 << 10

const frameHeader = 4

// WriteFrame sends one message: its length, then its CBOR.
func WriteFrame[T any](w io.Writer, message T) error {
	frame := bytes.NewBuffer(make([]byte, frameHeader, 512))
	if err := cbor.MarshalToBuffer(message, frame); err != nil {
		return err
	}
	binary.BigEndian.PutUint32(frame.Bytes(), uint32(frame.Len()-frameHeader)) //nolint:gosec // no message nears 4 GiB
	_, err := w.Write(frame.Bytes())
	return err
}

// ReadFrame reads a message of at most limit bytes. It takes memory only as the bytes arrive.
func ReadFrame[T any](r io.Reader, limit int64) (message T, err error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message, err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > limit {
		return message, fmt.Errorf("a message of %d bytes is past the limit of %d", size, limit)
	}
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r, size); err != nil {
		return message, fmt.Errorf("a message was cut short: %w", err)
	}
	return message, cbor.Unmarshal(body.Bytes(), &message)
}
