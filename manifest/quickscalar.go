package manifest

import (
	"strconv"
	"strings"
)

// atPlain reports whether a scalar without quotes surely starts here.
func (p *quickParser) atPlain() bool {
	switch p.text[p.pos] {
	case '?', ':', ',', '[', ']', '{', '}', '#', '&', '*', '!', '|', '>', '\'', '"', '%', '@', '`', '\t', '\n':
		return false
	case '-':
		return p.text[p.pos+1] > ' '
	default:
		return true
	}
}

// plainLine reads as much of a scalar without quotes as is on this line. It stops at a tab, which nothing else reads.
func (p *quickParser) plainLine(inFlow bool) string {
	text, start := p.text, p.pos
	end := start
	for ; ; end++ {
		c := text[end]
		if c <= ':' && (c == '\n' || c == '\t' || c == ':' && text[end+1] <= ' ' || c == ' ' && text[end+1] == '#') ||
			inFlow && strings.IndexByte(",?[]{}", c) >= 0 {
			break
		}
	}
	p.pos = end
	return strings.TrimRight(text[start:end], " ")
}

// plain reads a scalar without quotes, which goes on over the lines that are indented more than parent.
func (p *quickParser) plain(parent int) any {
	if !p.atPlain() {
		return p.giveUp()
	}
	first := p.plainLine(false)
	var folded []byte
	for p.text[p.pos] == '\n' {
		next, breaks, indent := p.pastBreaks()
		if next == len(p.text) || indent <= parent || p.text[next] == '#' {
			break
		}
		if folded == nil {
			folded = append(folded, first...)
		}
		p.pos = next
		folded = append(fold(folded, breaks), p.plainLine(false)...)
	}
	if folded != nil {
		first = string(folded)
	}
	return p.resolved(first)
}

func (p *quickParser) resolved(text string) any {
	value, err := asJSON(resolve(text))
	if err != nil {
		return p.giveUp()
	}
	return value
}

// pastBreaks looks from a line's end to the next text, and counts the line ends and the indentation before it.
func (p *quickParser) pastBreaks() (next, breaks, indent int) {
	for next = p.pos; next < len(p.text); next++ {
		switch p.text[next] {
		case '\n':
			breaks, indent = breaks+1, 0
		case ' ':
			indent++
		default:
			return next, breaks, indent
		}
	}
	return next, breaks, indent
}

// fold adds what line ends become within a scalar: one is a space, and of several the first is dropped.
func fold(text []byte, breaks int) []byte {
	if breaks == 1 {
		return append(text, ' ')
	}
	return append(text, strings.Repeat("\n", breaks-1)...)
}

// quotedWord reads a quoted scalar if it is on one line and has no escapes.
func (p *quickParser) quotedWord() (string, bool) {
	quote, start := p.text[p.pos], p.pos+1
	end := start
	for p.text[end] != quote && p.text[end] != '\n' && p.text[end] != '\\' {
		end++
	}
	if p.text[end] != quote || p.text[end+1] == '\'' {
		return "", false
	}
	p.pos = end + 1
	return p.text[start:end], true
}

func (p *quickParser) quoted() any {
	if word, ok := p.quotedWord(); ok {
		return word
	}
	quote := p.text[p.pos]
	var out []byte
	kept := 0 // the length of out without the spaces that a line's end would drop
	for p.pos++; ; {
		switch c := p.text[p.pos]; {
		case c == '\t':
			return p.giveUp()
		case c == '\n' || c == '\\' && quote == '"' && p.text[p.pos+1] == '\n':
			if c == '\\' {
				p.pos++
			}
			next, breaks, indent := p.pastBreaks()
			if indent == 0 {
				return p.giveUp()
			}
			if c == '\n' {
				out = fold(out[:kept], breaks)
			} else if breaks > 1 {
				out = fold(out, breaks)
			}
			p.pos = next
		case c == '\\' && quote == '"':
			var ok bool
			if out, ok = p.escape(out); !ok {
				return p.giveUp()
			}
		case c == '\'' && quote == c && p.text[p.pos+1] == c:
			out, p.pos = append(out, c), p.pos+2
		case c == quote:
			p.pos++
			return string(out)
		default:
			if out, p.pos = append(out, c), p.pos+1; c == ' ' {
				continue
			}
		}
		kept = len(out)
	}
}

// escape reads those escapes that mean the same in Go, and an escaped space.
func (p *quickParser) escape(out []byte) ([]byte, bool) {
	letter := p.text[p.pos+1]
	if letter == ' ' {
		p.pos += 2
		return append(out, ' '), true
	}
	r, _, rest, err := strconv.UnquoteChar(p.text[p.pos:], '"')
	p.pos = len(p.text) - len(rest)
	return append(out, string(r)...), err == nil && strings.IndexByte(`nrt"\u`, letter) >= 0
}

// blockScalar reads a scalar after | or >, and stops at the end of its last line.
func (p *quickParser) blockScalar(parent int) any {
	folds, chomp := p.text[p.pos] == '>', p.text[p.pos+1]
	if p.pos++; chomp == '-' || chomp == '+' {
		p.pos++
	}
	p.skipSpaces()
	next, breaks, indent := p.pastBreaks()
	if breaks != 1 || indent <= parent || next == len(p.text) || p.text[next] == '\t' {
		return p.giveUp()
	}
	var out strings.Builder
	breaks = 0
	wasIndented := false
	for line := range strings.Lines(p.text[p.pos+1:]) {
		spaces := 0
		for spaces < indent && line[spaces] == ' ' {
			spaces++
		}
		if line[spaces] == '\n' {
			breaks, p.pos = breaks+1, p.pos+len(line)
			continue
		}
		if spaces < indent {
			break
		}
		indented := line[indent] == ' ' || line[indent] == '\t'
		if folds && breaks > 0 && !indented && !wasIndented {
			out.Write(fold(nil, breaks))
		} else {
			out.WriteString(strings.Repeat("\n", breaks))
		}
		out.WriteString(line[indent : len(line)-1])
		breaks, wasIndented, p.pos = 1, indented, p.pos+len(line)
	}
	switch chomp {
	case '-':
	case '+':
		out.WriteString(strings.Repeat("\n", breaks))
	default:
		out.WriteByte('\n')
	}
	return out.String()
}
