//! Which parts of a template may have given some place of its result, as far as that shows without rendering.

use super::Template;

#[derive(Default)]
pub struct Makers<'a> {
    /// The written maps and lists, and the expressions. An expression also stands for all below it.
    parts: Vec<&'a Template>,
    /// A loop decides which keys there are.
    has_loop: bool,
}

impl<'a> Makers<'a> {
    pub fn of(template: &'a Template) -> Self {
        let mut makers = Self::default();
        makers.take(template);
        makers
    }

    pub fn add(&mut self, other: Self) {
        self.parts.extend(other.parts);
        self.has_loop |= other.has_loop;
    }

    fn take(&mut self, template: &'a Template) {
        match template {
            Template::Call(call) => self.take(&call.body),
            Template::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|branch| self.take(branch)),
            Template::For { body, .. } => {
                self.has_loop = true;
                self.take(body);
            }
            Template::Map { bases, .. } => {
                self.parts.push(template);
                bases.iter().for_each(|base| self.take(base));
            }
            Template::List(_) | Template::Value(_) => self.parts.push(template),
            Template::Literal(_) | Template::Text(_) => {}
        }
    }

    /// Whether the map here may have a key that the template does not spell out, or has only for some items.
    pub fn compute_keys(&self) -> bool {
        self.has_loop
            || self.parts.iter().any(|part| match part {
                Template::Map { entries, .. } => entries.iter().any(|entry| entry.key.literal_text().is_none()),
                other => matches!(other, Template::Value(_)),
            })
    }

    pub fn field(&self, key: &str) -> Self {
        let mut inner = Self::default();
        for part in &self.parts {
            match part {
                Template::Map { entries, .. } => {
                    let named = entries.iter().filter(|entry| entry.key.literal_text().is_none_or(|name| name == key));
                    named.for_each(|entry| inner.take(&entry.value));
                }
                Template::Value(_) => inner.parts.push(part),
                _ => {}
            }
        }
        inner
    }

    pub fn items(&self) -> Self {
        let mut inner = Self::default();
        self.parts.iter().for_each(|part| inner.take_items(part));
        inner
    }

    fn take_items(&mut self, template: &'a Template) {
        match template {
            Template::List(items) => items.iter().for_each(|item| self.take_items(item)),
            Template::For { body, .. } => self.take_items(body),
            item => self.take(item),
        }
    }
}
