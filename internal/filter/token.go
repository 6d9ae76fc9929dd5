package filter

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

type tokenKind uint8

const (
	endToken     tokenKind = iota
	symbolToken            // an operator or a keyword
	literalToken           // any but a string
	stringToken
	nameToken    // of an application property
	sectionToken // a section's name, a dot, and a field's name
)

type token struct {
	kind    tokenKind
	text    string
	literal value
}

var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	pattern := regexp.MustCompile(`^(?:` + strings.Join([]string{
		`<>|!=|>=|<=|[-+*/%(),=<>]`,
		`[0-9]+(?:\.[0-9]+(?:E[-+]?[0-9]+)?)?`,
		`0x(?:[0-9A-F]{2})+`,
		`'(?:[^']|'')*'|"(?:[^"]|"")*"`,
		`\[(?:[^\[\]]|\[\[|\]\])*\]`,
		`(?:[a-zA-Z][a-zA-Z_-]*\.)?[a-zA-Z][a-zA-Z0-9_]*`,
	}, "|") + `)`)
	pattern.Longest()
	return pattern
})

var (
	keywords = []string{"AND", "OR", "NOT", "LIKE", "IN", "IS", "NULL", "ESCAPE", "TRUE", "FALSE", "UTC"}
	// reserved are the specification's other words.
	reserved = []string{"EXISTS", "NAN", "INF", "LOWER", "UPPER", "LEFT", "RIGHT", "SUBSTRING", "DATE"}
)

func tokenize(sql string) ([]token, error) {
	var tokens []token
	for {
		sql = strings.TrimLeft(sql, " \t\f\n\r")
		if sql == "" {
			return tokens, nil
		}
		word := tokenPattern().FindString(sql)
		if word == "" {
			return nil, fmt.Errorf("cannot read %.20q", sql)
		}
		if len(tokens) == MaxSQLTokens {
			return nil, fmt.Errorf("it has more than %d tokens", MaxSQLTokens)
		}
		t, err := classify(word)
		if err != nil {
			return nil, err
		}
		tokens, sql = append(tokens, t), sql[len(word):]
	}
}

func classify(word string) (token, error) {
	switch first := word[0]; {
	case first == '\'' || first == '"':
		quote := word[:1]
		return token{kind: stringToken, text: strings.ReplaceAll(word[1:len(word)-1], quote+quote, quote)}, nil
	case first == '[':
		name := strings.NewReplacer("[[", "[", "]]", "]").Replace(word[1 : len(word)-1])
		return token{kind: nameToken, text: name}, checkPrintable(name)
	case strings.HasPrefix(word, "0x"):
		data, err := hex.DecodeString(word[2:])
		return token{literalToken, word, value{kind: text, text: data}}, err
	case first >= '0' && first <= '9':
		if n, err := strconv.ParseUint(word, 10, 64); err == nil {
			return token{literalToken, word, fromUint(n)}, nil
		}
		f, err := strconv.ParseFloat(word, 64)
		return token{literalToken, word, fromFloat(f)}, err
	case word == "TRUE" || word == "FALSE":
		return token{literalToken, word, truth(word == "TRUE")}, nil
	case word == "!=":
		return token{kind: symbolToken, text: "<>"}, nil
	case first < 'A' || slices.Contains(keywords, word):
		return token{kind: symbolToken, text: word}, nil
	case strings.Contains(word, "."):
		return token{kind: sectionToken, text: word}, nil
	case slices.Contains(keywords, strings.ToUpper(word)) || slices.Contains(reserved, strings.ToUpper(word)):
		return token{}, fmt.Errorf("%s is a reserved word: write a keyword in capitals, and a property of that name as [%[1]s]", word)
	}
	return token{kind: nameToken, text: word}, nil
}

func checkPrintable(s string) error {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return fmt.Errorf("%.40q has a control character", s)
	}
	return nil
}
