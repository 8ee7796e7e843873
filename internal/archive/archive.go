// Package archive writes the file that refit prune makes before it deletes anything.
package archive

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// File is a new file that is kept only if it is finished.
type File struct {
	*bufio.Writer
	file     *os.File
	digest   hash.Hash
	finished bool
}

// Description says which file an archive is.
type Description struct {
	File   string `json:"file"`
	SHA256 string `json:"sha256"`
}

// Create makes a file that only its owner may read. It never replaces one, which may be an earlier archive.
func Create(path string) (*File, error) {
	if info, err := os.Stat(path); strings.HasSuffix(path, "/") || err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s names a folder, and not a file", path)
	}
	file, err := os.OpenFile(filepath.Clean(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	return &File{Writer: bufio.NewWriter(io.MultiWriter(file, digest)), file: file, digest: digest}, nil
}

// Finish returns a Description once the file and its name are on the disk.
func (f *File) Finish() (any, error) {
	if err := errors.Join(f.Flush(), f.file.Sync(), syncFolder(filepath.Dir(f.file.Name()))); err != nil {
		return nil, err
	}
	f.finished = true
	return Description{File: f.file.Name(), SHA256: hex.EncodeToString(f.digest.Sum(nil))}, nil
}

// Finished reports whether the file is whole.
func (f *File) Finished() bool { return f.finished }

// Close removes the file unless it was finished.
func (f *File) Close() error {
	if f.finished {
		return f.file.Close()
	}
	return errors.Join(f.file.Close(), os.Remove(f.file.Name()))
}

func syncFolder(path string) error {
	folder, err := os.Open(filepath.Clean(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
