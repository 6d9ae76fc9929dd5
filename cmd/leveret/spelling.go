package main

import "strings"

// nearest returns the name that typed is within two slips of, or merely spells out further, or "".
func nearest(typed string, names []string) (best string) {
	const maxSlips = 2
	fewest := maxSlips + 1
	for _, name := range names {
		slips := editDistance(strings.ToLower(typed), strings.ToLower(name))
		if strings.HasPrefix(typed, name) {
			slips = min(slips, maxSlips)
		}
		if slips < fewest {
			best, fewest = name, slips
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
