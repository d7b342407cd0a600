package snapshot

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// A block is a 4-byte length, a 4-byte CRC-32C, and that many bytes. Each CRC
// continues the one before, so blocks cannot be lost or swapped, and an empty
// block ends the stream, so it cannot be cut. A reader passes on no byte that
// it has not verified.
const (
	blockHeader = 8
	blockSize   = 64 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errCut      = errors.New("it is cut short")
	errChecksum = errors.New("a checksum does not match")
	errTrailing = errors.New("other data follows its end")
)

// chain returns the checksum of a whole block, given that of the one before.
func chain(previous uint32, block []byte) uint32 {
	return crc32.Update(crc32.Update(previous, castagnoli, block[:4]), castagnoli, block[blockHeader:])
}

type blockWriter struct {
	w     io.Writer
	block []byte // the header's space, then the payload so far
	sum   uint32
}

func newBlockWriter(w io.Writer) *blockWriter {
	return &blockWriter{w: w, block: make([]byte, blockHeader, blockHeader+blockSize)}
}

func (b *blockWriter) Write(p []byte) (int, error) {
	for written := 0; written < len(p); {
		if len(b.block) == cap(b.block) {
			if err := b.flush(); err != nil {
				return written, err
			}
		}
		n := min(len(p)-written, cap(b.block)-len(b.block))
		b.block = append(b.block, p[written:written+n]...)
		written += n
	}
	return len(p), nil
}

func (b *blockWriter) flush() error {
	binary.BigEndian.PutUint32(b.block, uint32(len(b.block)-blockHeader))
	b.sum = chain(b.sum, b.block)
	binary.BigEndian.PutUint32(b.block[4:], b.sum)
	_, err := b.w.Write(b.block)
	b.block = b.block[:blockHeader]
	return err
}

// Close ends the stream, and leaves the underlying writer open.
func (b *blockWriter) Close() error {
	if len(b.block) > blockHeader {
		if err := b.flush(); err != nil {
			return err
		}
	}
	return b.flush()
}

type blockReader struct {
	r      io.Reader
	block  []byte
	unread []byte
	sum    uint32
	err    error // io.EOF after a clean end
}

func newBlockReader(r io.Reader) *blockReader {
	return &blockReader{r: r, block: make([]byte, blockHeader+blockSize)}
}

func (b *blockReader) Read(p []byte) (int, error) {
	if len(b.unread) == 0 && b.err == nil {
		b.unread, b.err = b.next()
	}
	if len(b.unread) == 0 {
		return 0, b.err
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *blockReader) next() ([]byte, error) {
	if err := readFull(b.r, b.block[:blockHeader]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(b.block)
	if size > blockSize {
		return nil, errChecksum
	}
	block := b.block[:blockHeader+size]
	if err := readFull(b.r, block[blockHeader:]); err != nil {
		return nil, err
	}
	if b.sum = chain(b.sum, block); b.sum != binary.BigEndian.Uint32(block[4:]) {
		return nil, errChecksum
	}
	if size > 0 {
		return block[blockHeader:], nil
	}
	if _, err := io.ReadFull(b.r, b.block[:1]); err != nil {
		return nil, err
	}
	return nil, errTrailing
}

func readFull(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCut
	}
	return err
}
