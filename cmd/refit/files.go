package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/spec"
)

var documentExtensions = []string{".yaml", ".yml", ".json"}

func (a *app) registerFileFlag(command *cobra.Command, paths *[]string) {
	command.Flags().StringArrayVarP(paths, "filename", "f", nil, "file or folder of documents, or - for standard input (repeatable)")
	command.Flags().BoolVarP(&a.recursive, "recursive", "R", false, "read the folders within each folder too")
}

// documents are those of a command line: parsed for this process, and as they were written for a server.
type documents struct {
	spec.Set
	files []api.File
}

func (d documents) forRequest() api.Documents { return api.Documents{Files: d.files, Parsed: &d.Set} }

// readDocuments reads files, folders and standard input as one set.
func (a *app) readDocuments(paths []string) (read documents, err error) {
	if len(paths) == 0 {
		return read, usagef("name the documents with -f FILE")
	}
	files, err := a.readFiles(paths)
	if err != nil {
		return read, err
	}
	checks := a.checkRunner()
	if a.server != "" {
		checks.Endpoints = endpoint.File{} // the server judges the names by its own list
	}
	restore := collectEagerly()
	set, unverified, err := checks.Parse(files...)
	// Large documents fill the heap, and the usual setting would let garbage treble it.
	if !spec.AreLarge(files) {
		restore()
	}
	if err != nil {
		return read, err
	}
	read.Set = set
	for _, file := range files {
		read.files = append(read.files, api.File{Name: file.Name, Data: file.Data})
	}
	if a.server != "" {
		unverified = nil
	}
	for _, warning := range slices.Concat(read.Warnings, unverified) {
		a.sayf("Warning: %s", warning)
	}
	if read.IsEmpty() {
		return read, spec.Faults{{File: strings.Join(paths, ", "), Message: "holds no document"}}
	}
	return read, nil
}

// collectEagerly keeps the collector close behind a parser, which makes as much garbage as it keeps.
func collectEagerly() (restore func()) {
	const percent = 40
	usual := debug.SetGCPercent(percent)
	return func() { debug.SetGCPercent(usual) }
}

// readOptionalDocuments is readDocuments for a command that can do without any.
func (a *app) readOptionalDocuments(paths []string) (documents, error) {
	if len(paths) == 0 {
		return documents{}, nil
	}
	return a.readDocuments(paths)
}

// readFiles reports every file that cannot be read, as spec.Faults.
func (a *app) readFiles(paths []string) ([]spec.File, error) {
	var files []spec.File
	var faults spec.Faults
	for _, path := range a.expandFolders(paths) {
		file, err := a.readFile(path)
		if pathErr, hasPath := errors.AsType[*fs.PathError](err); hasPath {
			err = pathErr.Err // the fault names the file already
		}
		if err != nil {
			faults = append(faults, spec.Fault{File: file.Name, Message: err.Error()})
		} else if len(file.Data) == 0 {
			// A kubectl that fails leaves an empty file.
			a.sayf("Warning: %s is empty.", file.Name)
		}
		files = append(files, file)
	}
	return files, faults.Err()
}

// expandFolders replaces a folder with its visible YAML and JSON files, by name, and says what else it has.
func (a *app) expandFolders(paths []string) []string {
	var files []string
	for _, path := range paths {
		entries, err := os.ReadDir(path)
		if err != nil {
			files = append(files, path) // reading it will say what is wrong
		}
		documents, folders, others := sortEntries(entries)
		for _, name := range documents {
			files = append(files, filepath.Join(path, name))
		}
		for _, name := range folders {
			if a.recursive {
				files = append(files, a.expandFolders([]string{filepath.Join(path, name)})...)
			} else {
				others = append(others, name+"/")
			}
		}
		slices.Sort(others)
		if len(others) > 0 {
			a.sayf("Warning: in %s, these are not read: %s. To read one, name it too.", path, strings.Join(others, ", "))
		}
	}
	return files
}

// sortEntries names a folder's documents, its folders, and what else a person might expect to be read.
// Hidden entries such as .git are in no list, unless they are named like a document.
func sortEntries(entries []fs.DirEntry) (documents, folders, others []string) {
	for _, entry := range entries {
		name := entry.Name()
		hidden := strings.HasPrefix(name, ".")
		isDocument := !entry.IsDir() && slices.Contains(documentExtensions, strings.ToLower(filepath.Ext(name)))
		switch {
		case isDocument && !hidden:
			documents = append(documents, name)
		case entry.IsDir() && !hidden:
			folders = append(folders, name)
		case isDocument || !hidden:
			others = append(others, name)
		}
	}
	return documents, folders, others
}

// readFile reads one byte past the limit, which is enough to refuse the file.
func (a *app) readFile(path string) (file spec.File, err error) {
	file.Name = "standard input"
	input := a.stdin
	if path != "-" {
		file.Name = path
		opened, err := os.Open(path)
		if err != nil {
			return file, err
		}
		defer func() { _ = opened.Close() }() // it was only read
		input = opened
	}
	file.Data, err = io.ReadAll(io.LimitReader(input, spec.MaxFileSize+1))
	return file, err
}
