package onnx

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

// lay writes files under root. A content of "->target" makes a link.
func lay(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestExternalData(t *testing.T) {
	const folder = "modèle un/snapshots/main/"
	root := t.TempDir()
	lay(t, root, map[string]string{
		"outside": "..abcd", "modèle un/blobs/1f": "..abcd", folder + "data": "..abcd", folder + "sub/data": "..abcd",
		folder + "cached": "->../../blobs/1f", folder + "escape": "->../../../outside", folder + "lfs": "version https://git-lfs",
	})
	for _, c := range []struct {
		location, offset string
		code             status.Code
		says             string
	}{
		{"data", "2", status.OK, ""},
		{`sub\data`, "2", status.OK, ""},
		{"cached", "2", status.OK, ""},
		{"../../../outside", "2", status.InvalidGraph, "outside the model's folder"},
		{filepath.Join(root, "outside"), "2", status.InvalidGraph, "outside the model's folder"},
		{"escape", "2", status.InvalidGraph, "is a link"},
		{"absent", "2", status.NoSuchFile, "beside the model"},
		{"sub", "2", status.NoSuchFile, "is a folder"},
		{"lfs", "2", status.InvalidProtobuf, "git lfs pull"},
		{"data", "3", status.InvalidProtobuf, "truncated"},
		{"data", "-1", status.InvalidGraph, "not a number of bytes"},
	} {
		lay(t, root, map[string]string{folder + "model.onnx": string(externalModel(c.location, c.offset))})
		model, err := Open(filepath.Join(root, folder, "model.onnx"))
		switch {
		case c.code != status.OK:
			wantError(t, err, c.code, c.says)
		case err != nil:
			t.Errorf("%s: %v", c.location, err)
		default:
			if got := string(model.Graph.Initializers["w"].Data); got != "abcd" {
				t.Errorf("%s: read %q", c.location, got)
			}
			model.Close()
		}
	}
}
