package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-git/go-git/v5"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
)

// Commit is one commit of the repository's branch.
type Commit struct {
	hash     string
	pushedAt time.Time
	// before and after hold the content of every file, by path.
	before, after map[string]string
}

// ReadCommits reads a bare repository's commits, oldest first, but for the one that made it.
// heads says when the Git server first had each commit as its head.
func ReadCommits(folder string, heads map[string]time.Time) (commits []Commit, err error) {
	repository, err := git.PlainOpen(folder)
	if err != nil {
		return nil, err
	}
	log, err := repository.Log(&git.LogOptions{})
	if err != nil {
		return nil, err
	}
	var pushedAt time.Time
	err = log.ForEach(func(commit *gitobject.Commit) error {
		// One push may bring several commits, of which only the newest was ever the head.
		if at, wasHead := heads[commit.Hash.String()]; wasHead {
			pushedAt = at
		}
		files, err := filesOf(commit)
		commits = append(commits, Commit{hash: commit.Hash.String(), pushedAt: pushedAt, after: files})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the log of %s: %w", folder, err)
	}
	slices.Reverse(commits)
	for i := 1; i < len(commits); i++ {
		commits[i].before = commits[i-1].after
	}
	return commits[1:], nil
}

func filesOf(commit *gitobject.Commit) (map[string]string, error) {
	all, err := commit.Files()
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	err = all.ForEach(func(file *gitobject.File) (err error) {
		files[file.Name], err = file.Contents()
		return err
	})
	return files, err
}
