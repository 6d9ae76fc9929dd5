package admin

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
)

type row[T any] struct {
	key         sortKey
	vhost, name string
	item        T
}

// ranking finds the first rows of an order, in memory that follows their number and not that of all the rows.
type ranking[T any] struct {
	wanted  int
	reverse bool
	// tiebreak orders the items that have one key, vhost and name, if there can be such.
	tiebreak func(a, b T) int

	rows    []row[T]
	cutoff  row[T] // once trimmed, the first row that was dropped
	trimmed bool
}

// minSpareRows spreads the cost of a trim over enough rows when few are wanted.
const minSpareRows = 256

func (k *ranking[T]) compare(a, b *row[T]) int {
	if k.reverse {
		a, b = b, a
	}
	if a.key.number != b.key.number {
		return cmp.Compare(a.key.number, b.key.number)
	}
	if order := strings.Compare(a.key.text, b.key.text); order != 0 {
		return order
	}
	if a.vhost != b.vhost {
		return strings.Compare(a.vhost, b.vhost)
	}
	if order := strings.Compare(a.name, b.name); order != 0 || k.tiebreak == nil {
		return order
	}
	return k.tiebreak(a.item, b.item)
}

func (k *ranking[T]) add(r row[T]) {
	if k.trimmed && k.compare(&r, &k.cutoff) >= 0 {
		return
	}
	room := k.wanted + max(k.wanted, minSpareRows)
	if n := len(k.rows); n == cap(k.rows) {
		k.rows = slices.Grow(k.rows, min(7*n, room-n)) // append would copy a long slice many times
	}
	k.rows = append(k.rows, r)
	if len(k.rows) == room {
		k.partition(k.rows, k.wanted)
		k.cutoff, k.trimmed = k.rows[k.wanted], true
		k.rows = k.rows[:k.wanted]
	}
}

// from returns the wanted rows in order, without the first skip. It sorts only those that it returns.
func (k *ranking[T]) from(skip int) []row[T] {
	k.partition(k.rows, k.wanted)
	rows := k.rows[:min(k.wanted, len(k.rows))]
	k.partition(rows, skip)
	rows = rows[skip:]
	slices.SortFunc(rows, func(a, b row[T]) int { return k.compare(&a, &b) })
	return rows
}

// partition puts at n the row that sorting would, with the lesser ones before it, by Hoare's selection.
func (k *ranking[T]) partition(rows []row[T], n int) {
	for 0 <= n && n < len(rows) {
		pivot := rows[rand.IntN(len(rows))]
		i, j := 0, len(rows)-1
		for i <= j {
			for k.compare(&rows[i], &pivot) < 0 {
				i++
			}
			for k.compare(&rows[j], &pivot) > 0 {
				j--
			}
			if i <= j {
				rows[i], rows[j] = rows[j], rows[i]
				i, j = i+1, j-1
			}
		}
		if n <= j {
			rows = rows[:j+1]
		} else {
			rows, n = rows[i:], n-i
		}
	}
}
