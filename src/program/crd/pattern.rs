//! Finds what Go's `regexp` refuses in a pattern. Our own regular expressions differ from Go's in both directions, so
//! their parser cannot tell.

const MOST_REPEATS: u64 = 1000;

/// `None` if Go accepts the pattern, or if only Go can tell, as with the name of a Unicode class.
pub fn mistake(pattern: &str) -> Option<&'static str> {
    Scanner { rest: pattern }.scan().err()
}

type Scanned<T> = Result<T, &'static str>;

struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    fn next(&mut self) -> Option<char> {
        let first = self.rest.chars().next()?;
        self.rest = &self.rest[first.len_utf8()..];
        Some(first)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// The text before `end`, which is passed too.
    fn through(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    /// Go limits the product of nested counts, so each part has a weight: the largest such product in it.
    fn scan(&mut self) -> Scanned<()> {
        // The weights of the groups around this one, of this one so far, and of the part that a repetition would repeat.
        let (mut outer, mut group, mut last, mut was_repeat) = (vec![], 1, None::<u64>, false);
        while let Some(first) = self.next() {
            let count = match first {
                '*' | '+' | '?' => Some(1),
                '{' => self.count()?,
                _ => None,
            };
            if std::mem::replace(&mut was_repeat, count.is_some()) && count.is_some() {
                return Err("a repetition cannot be repeated");
            }
            if let Some(count) = count {
                self.eat("?");
                last = Some((last.ok_or("there is nothing to repeat")? * count).max(1));
                if last > Some(MOST_REPEATS) {
                    return Err("nested counts multiply to more than 1000");
                }
                continue;
            }
            group = group.max(last.unwrap_or(1));
            last = match first {
                '(' if self.opens_group()? => {
                    outer.push(std::mem::replace(&mut group, 1));
                    None
                }
                '(' => last,
                ')' => Some(std::mem::replace(&mut group, outer.pop().ok_or("a `)` closes nothing")?)),
                '|' => None,
                '[' => self.class().map(|()| Some(1))?,
                '\\' if self.eat("Q") => match self.through(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest)) {
                    "" => last,
                    _ => Some(1),
                },
                '\\' if ["A", "b", "B", "z"].iter().any(|anchor| self.eat(anchor)) => Some(1),
                '\\' => self.escape().map(|_| Some(1))?,
                _ => Some(1),
            };
        }
        if outer.is_empty() { Ok(()) } else { Err("a `(` is not closed") }
    }

    /// After a `{`, which stands for itself unless a count follows. Gives the largest number in it.
    fn count(&mut self) -> Scanned<Option<u64>> {
        let number = |text: &str| {
            let is_plain = text == "0" || text.starts_with(|c| matches!(c, '1'..='9'));
            (is_plain && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().unwrap_or(u64::MAX))
        };
        let end = self.rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or_default();
        let Some(after) = self.rest[end..].strip_prefix('}') else { return Ok(None) };
        let (least, most) = self.rest[..end].split_once(',').unwrap_or((&self.rest[..end], ""));
        let Some((least, most)) = number(least).zip(number(if most.is_empty() { least } else { most })) else {
            return Ok(None);
        };
        self.rest = after;
        if least <= most && most <= MOST_REPEATS { Ok(Some(most)) } else { Err("counts must rise, and end at 1000") }
    }

    /// After a `(`, which may also only set flags.
    fn opens_group(&mut self) -> Scanned<bool> {
        if !self.eat("?") {
            return Ok(true);
        }
        if ["=", "!", "<=", "<!"].iter().any(|mark| self.rest.starts_with(mark)) {
            return Err("it cannot look ahead or behind");
        }
        if self.eat("P<") || self.eat("<") {
            let is_word = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            return self.through(">").filter(is_word).map(|_| true).ok_or("a group's name is one word");
        }
        let (flags, rest) = self.rest.split_at(self.rest.find(|c| !"imsU-".contains(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        match self.next().filter(|_| flags.matches('-').count() <= 1 && !flags.ends_with('-')) {
            Some(end @ (':' | ')')) => Ok(end == ':'),
            _ => Err("after `(?` come only the flags i, m, s and U, or a name"),
        }
    }

    /// After a `[`.
    fn class(&mut self) -> Scanned<()> {
        self.eat("^");
        // A `]` that comes first stands for itself.
        loop {
            let is_named = self.rest.strip_prefix("[:").is_some_and(|rest| rest.contains(":]"));
            if is_named {
                self.eat("[:");
                self.through(":]");
            } else if let Some(low) = self.member()?
                && !self.rest.starts_with("-]")
                && self.eat("-")
                && self.member()?.is_none_or(|high| high < low)
            {
                return Err("a range must rise from one character to another");
            }
            if self.eat("]") {
                return Ok(());
            }
        }
    }

    fn member(&mut self) -> Scanned<Option<u32>> {
        match self.next().ok_or("a `[` is not closed")? {
            '\\' => self.escape(),
            plain => Ok(Some(plain.into())),
        }
    }

    /// After a backslash. Gives the character, or `None` for a whole class of them.
    fn escape(&mut self) -> Scanned<Option<u32>> {
        let is_octal = |c: char| c.is_digit(8);
        let code = match self.next().ok_or("it ends in a backslash")? {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Ok(None),
            'p' | 'P' => {
                let name = if self.eat("{") { self.through("}").map(drop) } else { self.next().map(drop) };
                return name.map(|()| None).ok_or(r"`\p` needs the name of a class");
            }
            'x' => {
                let digits = if self.eat("{") { self.through("}") } else { self.take(2) };
                let code = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
                code.ok_or(r"`\x` needs two hex digits, or more in braces")?
            }
            first @ '0'..='7' if first == '0' || self.rest.starts_with(is_octal) => {
                let more =
                    self.take(self.rest.chars().take(2).take_while(|c| is_octal(*c)).count()).unwrap_or_default();
                u32::from_str_radix(&format!("{first}{more}"), 8).unwrap_or_default()
            }
            '1'..='9' => return Err("it cannot refer back to a group"),
            'a' => 7,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            mark if mark.is_ascii() && !mark.is_ascii_alphanumeric() => mark.into(),
            _ => return Err("it has an unknown escape"),
        };
        Ok(Some(code))
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }
}
