package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"regexp"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// maxSmallBytes bounds a config, an index or a tokenizer. The largest tokenizers have about 35 MB.
const maxSmallBytes = 128 << 20

// readSmall returns nil when the file is absent.
func readSmall(file string) []byte {
	opened, err := system.OpenAtOnce(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, system.ErrNotFolder) {
		return nil
	}
	status.Check(err)
	defer opened.Close()
	if info := must(opened.Stat()); !info.Mode().IsRegular() || info.Size() > maxSmallBytes {
		invalid("%s: want a regular file of at most %d bytes", file, maxSmallBytes)
	}
	return must(io.ReadAll(opened))
}

// parseJSON leaves into alone when data is nil.
func parseJSON(file string, data []byte, into any) {
	if data == nil {
		return
	}
	err := json.Unmarshal(plainJSON(data), into)
	var mismatch *json.UnmarshalTypeError
	switch {
	case errors.As(err, &mismatch) && mismatch.Field != "":
		invalid("%s: %s is a JSON %s, want %v; correct the file, or download it again", file, mismatch.Field, mismatch.Value, mismatch.Type)
	case err != nil:
		invalid("%s: %w; correct the file, or download it again", file, err)
	}
}

var byteOrderMark = []byte("\xef\xbb\xbf")

// pythonNumber matches strings too, so that nothing inside one is taken for a number.
var pythonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity|\.0+\b`)

// plainJSON drops a byte order mark and rewrites what Python allows: NaN and Infinity as null, and 64.0 as 64.
func plainJSON(data []byte) []byte {
	return pythonNumber.ReplaceAllFunc(bytes.TrimPrefix(data, byteOrderMark), func(match []byte) []byte {
		switch match[0] {
		case '"':
			return match
		case '.':
			return nil
		}
		return []byte("null")
	})
}
