package segment

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/disk"
)

type fileName struct {
	name   string
	number uint64
	spare  bool
}

// listFiles lists a log's files by number.
func listFiles(dir disk.Dir, extension string) ([]fileName, error) {
	names, err := dir.List()
	var files []fileName
	for _, name := range names {
		base, isSpare := strings.CutSuffix(name, spareSuffix)
		digits, _, _ := strings.Cut(base, ".")
		if number, err := strconv.ParseUint(digits, 10, 33); err == nil && base == segmentName(number, extension) {
			files = append(files, fileName{name, number, isSpare})
		}
	}
	slices.SortFunc(files, func(a, b fileName) int { return cmp.Compare(a.number, b.number) })
	return files, err
}

// Exists reports whether dir holds a segment of a log.
func Exists(dir disk.Dir, extension string) (bool, error) {
	files, err := listFiles(dir, extension)
	return slices.ContainsFunc(files, func(f fileName) bool { return !f.spare }), err
}

// Remove deletes every file of a log that is not open.
func Remove(dir disk.Dir, extension string) error {
	files, err := listFiles(dir, extension)
	for _, f := range files {
		err = errors.Join(err, dir.Remove(f.name))
	}
	return err
}

// Rename gives the files of a log that has no spares, and is not open, another extension.
func Rename(dir disk.Dir, from, to string) error {
	files, err := listFiles(dir, from)
	for _, f := range files {
		err = errors.Join(err, dir.Rename(f.name, segmentName(f.number, to)))
	}
	return err
}
