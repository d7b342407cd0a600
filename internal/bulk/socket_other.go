//go:build !unix

package bulk

import "io"

func socketSource(io.Reader) source { return nil }
