package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/leveretmq/leveret/proto/amqp10"
)

func (s *Set) compileSQL(sql amqp10.Value) ([]expression, error) {
	switch {
	case sql.Kind() != amqp10.KindString || !utf8.Valid(sql.Data):
		return nil, errors.New("an SQL expression must be a string of UTF-8")
	case utf8.RuneCount(sql.Data) > MaxSQLCharacters:
		return nil, fmt.Errorf("it has more than %d characters", MaxSQLCharacters)
	}
	tokens, err := tokenize(string(sql.Data))
	if err != nil {
		return nil, err
	}
	p := parser{set: s, tokens: tokens}
	condition := p.or()
	if len(p.tokens) > 0 {
		p.unexpected()
	}
	return []expression{condition}, p.err
}

// parser has a method for each level of precedence, the loosest first. After an error it has no more tokens.
type parser struct {
	set    *Set
	tokens []token
	err    error
}

func (p *parser) peek() token {
	if len(p.tokens) == 0 {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) take() token {
	t := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

// accept takes the next token if it is one of the symbols, and returns it, or "".
func (p *parser) accept(symbols ...string) string {
	if t := p.peek(); t.kind != symbolToken || !slices.Contains(symbols, t.text) {
		return ""
	}
	return p.take().text
}

func (p *parser) expect(symbol string) {
	if p.accept(symbol) == "" {
		p.unexpected()
	}
}

func (p *parser) unexpected() {
	if len(p.tokens) == 0 {
		p.check(errors.New("it ends too soon"))
		return
	}
	p.check(fmt.Errorf("%.40q cannot stand where it does", p.peek().text))
}

func (p *parser) check(err error) {
	if err != nil && p.err == nil {
		p.err, p.tokens = err, nil
	}
}

func (p *parser) or() expression  { return p.junction("OR", true, p.and) }
func (p *parser) and() expression { return p.junction("AND", false, p.not) }

// junction joins operands in SQL's logic of three values. One that is decisive settles the result.
func (p *parser) junction(keyword string, decisive bool, operand func() expression) expression {
	operands := []expression{operand()}
	for p.accept(keyword) != "" {
		operands = append(operands, operand())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return func(f *facts) value {
		result := truth(!decisive)
		for _, operand := range operands {
			v := operand(f)
			if v.is(decisive) {
				return v
			}
			if v.kind != boolean {
				result = value{}
			}
		}
		return result
	}
}

func (p *parser) not() expression {
	if p.accept("NOT") != "" {
		return negate(p.not())
	}
	return p.comparison()
}

func negate(operand expression) expression {
	return func(f *facts) value {
		if v := operand(f); v.kind == boolean {
			return truth(v.is(false))
		}
		return value{}
	}
}

func (p *parser) comparison() expression {
	first, before := p.peek(), len(p.tokens)
	left := p.sum()
	if operator := p.accept("=", "<>", "<", "<=", ">", ">="); operator != "" {
		right := p.sum()
		return func(f *facts) value { return compare(operator, left(f), right(f)) }
	}
	if isName := first.kind >= nameToken && len(p.tokens) == before-1; isName && p.accept("IS") != "" {
		wanted := p.accept("NOT") == ""
		p.expect("NULL")
		return func(f *facts) value { return truth((left(f).kind == unknown) == wanted) }
	}
	negated := p.accept("NOT") != ""
	switch {
	case p.accept("LIKE") != "":
		left = p.like(left)
	case p.accept("IN") != "":
		left = p.in(left)
	case negated:
		p.unexpected()
	}
	if negated {
		return negate(left)
	}
	return left
}

func (p *parser) like(subject expression) expression {
	pattern, escape := p.stringLiteral(), noEscape
	if p.accept("ESCAPE") != "" {
		characters := []rune(p.stringLiteral())
		if len(characters) != 1 {
			p.check(errors.New("ESCAPE takes one character"))
			return nil
		}
		escape = characters[0]
	}
	compiled, err := compileLike(pattern, escape)
	p.check(err)
	return func(f *facts) value {
		if v := subject(f); v.kind == text {
			return compiled.match(v.text)
		}
		return value{}
	}
}

func (p *parser) stringLiteral() string {
	if p.peek().kind != stringToken {
		p.unexpected()
	}
	return p.take().text
}

func (p *parser) in(subject expression) expression {
	p.expect("(")
	members := []expression{p.sum()}
	for p.accept(",") != "" {
		members = append(members, p.sum())
	}
	p.expect(")")
	return func(f *facts) value {
		v := subject(f)
		if v.kind == unknown {
			return v
		}
		return truth(slices.ContainsFunc(members, func(member expression) bool { return equal(v, member(f)) }))
	}
}

func (p *parser) sum() expression     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() expression { return p.arithmetic(p.signed, "*", "/", "%") }

func (p *parser) arithmetic(operand func() expression, operators ...string) expression {
	result := operand()
	for {
		operator := p.accept(operators...)
		if operator == "" {
			return result
		}
		result = apply(operator, result, operand())
	}
}

func apply(operator string, left, right expression) expression {
	return func(f *facts) value { return calculate(operator[0], left(f), right(f)) }
}

func (p *parser) signed() expression {
	if sign := p.accept("+", "-"); sign != "" {
		return apply(sign, constant(fromInt(0)), p.primary())
	}
	return p.primary()
}

func constant(v value) expression { return func(*facts) value { return v } }

func (p *parser) primary() expression {
	switch t := p.peek(); {
	case t.kind == literalToken:
		return constant(p.take().literal)
	case t.kind == stringToken:
		return constant(value{kind: text, text: []byte(p.take().text)})
	case t.kind == nameToken:
		return p.applicationProperty(p.take().text)
	case t.kind == sectionToken:
		return p.sectionField(p.take().text)
	case p.accept("UTC") != "":
		p.expect("(")
		p.expect(")")
		return func(*facts) value { return fromInt(time.Now().UnixMilli()) }
	case p.accept("(") != "":
		inner := p.or()
		p.expect(")")
		return inner
	}
	p.unexpected()
	return nil
}

func (p *parser) applicationProperty(name string) expression {
	slot := p.set.slot(name)
	return func(f *facts) value { return valueOf(f.application[slot]) }
}

func (p *parser) sectionField(qualified string) expression {
	section, name, _ := strings.Cut(qualified, ".")
	switch section {
	case "a", "application_properties":
		return p.applicationProperty(name)
	case "h", "header":
		if name == "priority" {
			return func(f *facts) value { return fromInt(f.priority) }
		}
	case "p", "properties":
		if i := slices.Index(amqp10.PropertyNames[:], strings.ReplaceAll(name, "_", "-")); i >= 0 {
			return func(f *facts) value { return valueOf(f.properties[i]) }
		}
	}
	p.check(fmt.Errorf("%s is not a field that a filter can read", qualified))
	return nil
}
