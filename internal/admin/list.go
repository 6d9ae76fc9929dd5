package admin

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxFilterBytes  = 1024
)

// listing says how to filter, order and show one kind of thing.
type listing[T any] struct {
	// identify returns what the name filter looks at. The two together give the usual order.
	identify func(T) (vhost, name string)
	describe func(T) any
	// sortBy may return a way to get a field without describing the whole item.
	sortBy func(field string) func(T) sortKey
}

type sortKey struct {
	number float64
	text   string
}

type row[T any] struct {
	key         sortKey
	vhost, name string
	item        T
}

func compareRows[T any](a, b *row[T]) int {
	switch {
	case a.key.number != b.key.number:
		return cmp.Compare(a.key.number, b.key.number)
	case a.key.text != b.key.text:
		return strings.Compare(a.key.text, b.key.text)
	case a.vhost != b.vhost:
		return strings.Compare(a.vhost, b.vhost)
	}
	return strings.Compare(a.name, b.name)
}

// send answers with the items that the query asks for. Only those are described, and one at a time.
func (l listing[T]) send(r *request, items []T) error {
	page, badPage := r.number("page", 0, 1, math.MaxInt32)
	size, badSize := r.number("page_size", defaultPageSize, 1, maxPageSize)
	if err := cmp.Or(badPage, badSize); err != nil {
		return &failure{http.StatusBadRequest, "invalid_pagination_parameters", err.Error()}
	}
	rows, err := l.rows(r, items)
	if err != nil {
		return err
	}
	from, to, opening, closing := 0, len(rows), "[", "]"
	if page > 0 {
		if from, to = (page-1)*size, min(page*size, len(rows)); from >= to && page > 1 {
			return &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("there is no page %d of size %d in %d items", page, size, len(rows))}
		}
		opening, closing = fmt.Sprintf(`{"filtered_count":%d,"item_count":%d,"page":%d,"page_count":%d,"page_size":%d,"total_count":%d,"items":[`,
			len(rows), to-from, page, (len(rows)+size-1)/size, size, len(items)), "]}"
	}
	order := compareRows[T]
	if r.flag("sort_reverse") {
		order = func(a, b *row[T]) int { return compareRows(b, a) }
	}

	r.begin(http.StatusOK)
	out := bufio.NewWriterSize(r.response, 16<<10)
	_, _ = out.WriteString(opening) // the writer keeps its first error for the next Write
	for i, row := range ranked(rows, from, to, order) {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		item, err := json.Marshal(r.columns.pick(l.describe(row.item)))
		if err == nil {
			_, err = out.Write(item)
		}
		if err != nil {
			panic(http.ErrAbortHandler) // the status has gone, so only a broken connection can say that the list is cut short
		}
	}
	_, _ = out.WriteString(closing)
	_ = out.Flush() // nobody is left to tell of a failure
	return nil
}

func (l listing[T]) rows(r *request, items []T) ([]row[T], error) {
	matches, err := nameFilter(r)
	if err != nil {
		return nil, err
	}
	key := l.key(r.query.Get("sort"))
	rows := make([]row[T], 0, len(items))
	for _, item := range items {
		if vhost, name := l.identify(item); matches(name) {
			rows = append(rows, row[T]{key(item), vhost, name, item})
		}
	}
	return rows, nil
}

func nameFilter(r *request) (func(string) bool, error) {
	text := r.query.Get("name")
	switch {
	case text == "":
		return func(string) bool { return true }, nil
	case len(text) > maxFilterBytes:
		return nil, fmt.Errorf("name is longer than %d bytes", maxFilterBytes)
	case r.flag("use_regex"):
		pattern, err := regexp.Compile("(?i)" + text)
		if err != nil {
			return nil, errors.New("name is not a regular expression: " + err.Error())
		}
		return pattern.MatchString, nil
	}
	text = strings.ToLower(text)
	return func(name string) bool { return strings.Contains(strings.ToLower(name), text) }, nil
}

func (l listing[T]) key(field string) func(T) sortKey {
	if field == "" || field == "vhost" {
		return func(T) sortKey { return sortKey{} }
	}
	if l.sortBy != nil {
		if key := l.sortBy(field); key != nil {
			return key
		}
	}
	return func(item T) sortKey {
		value := l.describe(item)
		for name := range strings.SplitSeq(field, ".") {
			value = fieldsOf(value)[name]
		}
		return keyOf(value)
	}
}

func keyOf(value any) (key sortKey) {
	switch v := reflect.ValueOf(value); {
	case !v.IsValid():
	case v.CanInt():
		key.number = float64(v.Int())
	case v.CanUint():
		key.number = float64(v.Uint())
	case v.CanFloat():
		key.number = v.Float()
	default:
		if number, ok := value.(json.Number); ok {
			key.number, _ = number.Float64() // too large a one sorts as infinity
		} else {
			key.text = fmt.Sprint(value)
		}
	}
	return key
}

// ranked returns, in order, the rows that sorting would put at from up to to. It sorts only those.
func ranked[T any](rows []T, from, to int, order func(a, b *T) int) []T {
	partition(rows, to, order)
	partition(rows[:to], from, order)
	slices.SortFunc(rows[from:to], func(a, b T) int { return order(&a, &b) })
	return rows[from:to]
}

// partition moves the n least rows to the front, by Hoare's selection.
func partition[T any](rows []T, n int, order func(a, b *T) int) {
	for 0 < n && n < len(rows) {
		pivot := rows[rand.IntN(len(rows))]
		i, j := 0, len(rows)-1
		for i <= j {
			for order(&rows[i], &pivot) < 0 {
				i++
			}
			for order(&rows[j], &pivot) > 0 {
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

// list answers with items that are their own description.
func list[T any](r *request, items []T, identify func(T) (vhost, name string)) error {
	return listing[T]{identify: identify, describe: func(item T) any { return item }}.send(r, items)
}

// first answers with the first of the items that were looked for, if there is one.
func first[T any](r *request, items []T) error {
	if len(items) == 0 {
		return errNotFound
	}
	return r.reply(items[0])
}

// fieldsOf returns the fields of a value that is an object in JSON, or nil.
func fieldsOf(value any) object {
	fields, ok := value.(object)
	if !ok {
		data, _ := json.Marshal(value)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		_ = decoder.Decode(&fields) // anything but an object leaves none
	}
	return fields
}

// columns is the tree of the fields that were asked for. An empty one stands for all.
type columns map[string]columns

func parseColumns(text string) columns {
	if text == "" {
		return nil
	}
	root := columns{}
	for column := range strings.SplitSeq(text, ",") {
		node := root
		for _, name := range strings.SplitN(column, ".", 4) { // no answer has deeper fields
			if node[name] == nil {
				node[name] = columns{}
			}
			node = node[name]
		}
	}
	return root
}

func (c columns) pick(value any) any {
	if len(c) == 0 {
		return value
	}
	fields := fieldsOf(value)
	if fields == nil {
		return value
	}
	picked := object{}
	for name, field := range fields {
		if inner, wanted := c[name]; wanted {
			picked[name] = inner.pick(field)
		}
	}
	return picked
}
