package manifest

import (
	"strings"
	"unicode/utf8"
)

// parseQuickly reads the plain YAML that nearly all manifests are, several times faster than the library. It gives up
// at anything else (anchors, tags, repeated keys, every fault), so the library alone decides what is valid.
func parseQuickly(text string) (value any, ok bool) {
	if !strings.HasSuffix(text, "\n") || !isOrdinary(text) {
		return nil, false
	}
	p := quickParser{text: text}
	if p.advance(); p.column >= 0 {
		value = p.block(-1, 0)
	}
	return value, !p.gaveUp && p.column < 0
}

// isOrdinary reports whether text is UTF-8 without the characters that YAML forbids or takes as line breaks.
func isOrdinary(text string) bool {
	for i := 0; i < len(text); i++ {
		if c := text[i]; c-' ' >= 0x7f-' ' && c != '\n' && c != '\t' {
			r, size := utf8.DecodeRuneInString(text[i:])
			if r < 0xa0 || r == 0x2028 || r == 0x2029 || r == 0xfeff || 0xfffd <= r && r <= 0xffff {
				return false
			}
			i += size - 1
		}
	}
	return true
}

// A quickParser's text ends with a newline, so it may look one byte past any other.
type quickParser struct {
	text      string
	pos       int
	lineStart int // of the line on which the last token began, so text after a long scalar is never in line
	column    int // of the token at pos, after advance; -1 at the end
	gaveUp    bool
}

// giveUp ends every loop, by going to the last newline.
func (p *quickParser) giveUp() any {
	p.gaveUp, p.pos, p.column = true, len(p.text)-1, -1
	return nil
}

// advance goes to the next token, past spaces, comments and line ends.
func (p *quickParser) advance() {
	for ; p.pos < len(p.text); p.pos++ {
		switch p.text[p.pos] {
		case ' ':
		case '#':
			p.pos += strings.IndexByte(p.text[p.pos:], '\n') - 1
		case '\n':
			p.lineStart = p.pos + 1
		default:
			p.column = p.pos - p.lineStart
			return
		}
	}
	p.column = -1
}

func (p *quickParser) skipSpaces() {
	for p.text[p.pos] == ' ' {
		p.pos++
	}
}

// at reports whether the next token is an indicator, which a space or the line's end follows.
func (p *quickParser) at(indicator byte) bool {
	return p.text[p.pos] == indicator && (p.text[p.pos+1] == ' ' || p.text[p.pos+1] == '\n')
}

// block reads a node that starts a line or follows a dash, within a collection at column parent, and advances.
func (p *quickParser) block(parent, depth int) any {
	if depth >= MaxDepth/2 {
		return p.giveUp()
	}
	if p.at('-') {
		return p.sequence(depth)
	}
	start := p.pos
	if key, ok := p.key(false); ok {
		return p.mapping(key, depth)
	}
	if p.gaveUp || parent < 0 {
		return p.giveUp()
	}
	p.pos = start
	return p.inline(parent, depth)
}

func (p *quickParser) sequence(depth int) any {
	column, list := p.column, []any{}
	for p.column == column && p.at('-') {
		p.pos++
		var item any
		if p.advance(); p.column > column {
			item = p.block(column, depth+1)
		}
		list = append(list, item)
	}
	if p.column > column {
		return p.giveUp()
	}
	return list
}

func (p *quickParser) mapping(key string, depth int) any {
	column, m := p.column, map[string]any{}
	for ok := true; ok; key, ok = p.key(false) {
		var value any
		line := p.lineStart
		switch p.advance(); {
		case p.lineStart == line:
			value = p.inline(column, depth+1)
		case p.column > column || p.column == column && p.at('-'):
			value = p.block(column, depth+1)
		}
		size := len(m)
		if m[key] = value; len(m) == size || p.column > column {
			break
		}
		if p.column < column {
			return m
		}
	}
	return p.giveUp()
}

// key reads a key that is a string, and its colon.
func (p *quickParser) key(inFlow bool) (key string, ok bool) {
	start := p.pos
	if c := p.text[start]; c == '"' || c == '\'' {
		if key, ok = p.quotedWord(); !ok {
			return "", false
		}
	} else if !p.atPlain() {
		return "", false
	} else if key = p.plainLine(inFlow); key == "<<" || !staysString(key) || strings.HasPrefix(key, "---") ||
		strings.HasPrefix(key, "...") {
		return "", false
	}
	if !p.at(':') || p.pos-start > 1000 { // YAML allows a key 1024 characters
		return "", false
	}
	p.pos++
	return key, true
}

// inline reads a scalar or a flow collection, and advances.
func (p *quickParser) inline(parent, depth int) (value any) {
	switch p.text[p.pos] {
	case '"', '\'':
		value = p.quoted()
	case '|', '>':
		value = p.blockScalar(parent)
	case '[', '{':
		value = p.flow(depth)
	default:
		value = p.plain(parent)
	}
	p.advance()
	return value
}

// flow reads a node within brackets or braces, all on one line.
func (p *quickParser) flow(depth int) any {
	switch c := p.text[p.pos]; {
	case depth >= MaxDepth:
		return p.giveUp()
	case c == '[':
		list := []any{}
		for first := true; p.nextEntry(first, ']'); first = false {
			list = append(list, p.flow(depth+1))
		}
		return list
	case c == '{':
		m := map[string]any{}
		for first := true; p.nextEntry(first, '}'); first = false {
			key, ok := p.key(true)
			if _, repeated := m[key]; !ok || repeated {
				return p.giveUp()
			}
			p.skipSpaces()
			m[key] = p.flow(depth + 1)
		}
		return m
	case c == '"' || c == '\'':
		return p.quoted()
	case p.atPlain():
		return p.resolved(p.plainLine(true))
	default:
		return p.giveUp()
	}
}

// nextEntry passes an opening bracket or a comma and reports true, or passes the closing bracket.
func (p *quickParser) nextEntry(first bool, closing byte) bool {
	p.skipSpaces()
	if first || p.text[p.pos] == ',' {
		p.pos++
		if p.skipSpaces(); p.text[p.pos] != closing {
			return true
		}
	}
	if p.text[p.pos] == closing {
		p.pos++
	} else {
		p.giveUp()
	}
	return false
}
