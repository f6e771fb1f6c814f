//! Reads an object's keys, expecting each to follow the one that it followed last time.
//!
//! A right guess costs one comparison of the punctuation and the key together.

use datafusion::common::HashMap;
use wide::u8x16;

use crate::syntax::json::{Cursor, Fault};

/// Where keys are data, there is no end to them. Those beyond this number are not remembered.
const MOST_KEYS: usize = 1 << 15;

/// A key that has been read, or the start of an object.
#[derive(Clone, Copy, PartialEq)]
pub struct KeyId(usize);

impl KeyId {
    pub const START: Self = Self(0);
    /// Holds the latest key that was not remembered.
    const SPARE: Self = Self(1);
}

/// The keys seen at one place in the records, and the `T` that each stands for.
#[derive(Clone)]
pub struct Keys<T> {
    keys: Vec<Key<T>>,
    ids: HashMap<Box<[u8]>, KeyId>,
}

#[derive(Clone)]
struct Key<T> {
    /// From the `{` or `,` before the key up to its value.
    spelling: Box<[u8]>,
    /// The start of the spelling, and a bit for each of its bytes.
    head: u8x16,
    head_bits: u32,
    next: KeyId,
    name: Box<str>,
    meaning: T,
}

impl<T: Copy + Default> Default for Keys<T> {
    fn default() -> Self {
        Self {
            keys: vec![Key::unmatchable("", T::default()); 2],
            ids: HashMap::new(),
        }
    }
}

impl<T: Copy> Keys<T> {
    /// Moves to the value of the key after `previous`, or past the object's end. `resolve` is
    /// asked what a new name stands for.
    #[inline(always)]
    pub fn next(
        &mut self,
        cursor: &mut Cursor,
        previous: KeyId,
        resolve: impl FnOnce(&str) -> T,
    ) -> Result<Option<(KeyId, T)>, Fault> {
        let rest = cursor.rest();
        if previous != KeyId::START && rest.first() == Some(&b'}') {
            cursor.at += 1;
            return Ok(None);
        }
        let guess = self.keys[previous.0].next;
        let key = &self.keys[guess.0];
        if key.starts(rest) {
            cursor.at += key.spelling.len();
            return Ok(Some((guess, key.meaning)));
        }
        // Working on a copy lets the caller's cursor stay in registers.
        let mut moved = *cursor;
        let found = self.look_up(&mut moved, previous, resolve)?;
        cursor.at = moved.at;
        Ok(found.map(|id| (id, self.keys[id.0].meaning)))
    }

    pub fn name(&self, id: KeyId) -> &str {
        &self.keys[id.0].name
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        cursor: &mut Cursor,
        previous: KeyId,
        resolve: impl FnOnce(&str) -> T,
    ) -> Result<Option<KeyId>, Fault> {
        let start = cursor.at;
        let Some(quoted) = cursor.next_key(previous == KeyId::START)? else {
            return Ok(None);
        };
        let spelling = cursor.since(start).as_bytes();
        let id = match self.ids.get(spelling) {
            Some(&id) => id,
            None => {
                let name = cursor.name(quoted);
                self.remember(spelling, Key::unmatchable(&name, resolve(&name)))
            }
        };
        self.keys[previous.0].next = id;
        Ok(Some(id))
    }

    fn remember(&mut self, spelling: &[u8], mut key: Key<T>) -> KeyId {
        if self.keys.len() == MOST_KEYS || spelling.len() > 256 {
            self.keys[KeyId::SPARE.0] = key;
            return KeyId::SPARE;
        }
        let mut head = [0; 16];
        let length = spelling.len().min(head.len());
        head[..length].copy_from_slice(&spelling[..length]);
        (key.spelling, key.head, key.head_bits) =
            (spelling.into(), u8x16::new(head), (1 << length) - 1);
        let id = KeyId(self.keys.len());
        self.keys.push(key);
        self.ids.insert(spelling.into(), id);
        id
    }
}

impl<T> Key<T> {
    fn unmatchable(name: &str, meaning: T) -> Self {
        Self {
            spelling: Box::default(),
            head: u8x16::splat(0),
            head_bits: u32::MAX,
            next: KeyId::START,
            name: name.into(),
            meaning,
        }
    }

    #[inline(always)]
    fn starts(&self, text: &[u8]) -> bool {
        text.first_chunk().is_some_and(|chunk| {
            let same = u8x16::new(*chunk).simd_eq(self.head).to_bitmask();
            same & self.head_bits == self.head_bits
                && (self.spelling.len() <= 16 || text.starts_with(&self.spelling))
        })
    }
}
