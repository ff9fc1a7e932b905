//! The last value that a batch has for each key.

use fjall::Slice;
use foldhash::HashMap;

use crate::engine::{Op, Tree};

/// Up to this many are searched one by one, which is all that most batches need.
const FEW: usize = 16;

#[derive(Default)]
pub(super) struct Pending {
    pub ops: Vec<Op>,
    places: HashMap<(Tree, Slice), usize>,
}

impl Pending {
    pub fn get(&self, tree: Tree, key: &Slice) -> Option<&Option<Slice>> {
        self.place(tree, key).map(|place| &self.ops[place].value)
    }

    pub fn set(&mut self, tree: Tree, key: Slice, value: Option<Slice>) {
        if let Some(place) = self.place(tree, &key) {
            self.ops[place].value = value;
            return;
        }
        self.ops.push(Op { tree, key, value });
        if self.ops.len() > FEW {
            let unlisted = self.ops.iter().enumerate().skip(self.places.len());
            self.places.extend(unlisted.map(|(place, op)| ((op.tree, op.key.clone()), place)));
        }
    }

    fn place(&self, tree: Tree, key: &Slice) -> Option<usize> {
        if self.ops.len() > FEW {
            return self.places.get(&(tree, key.clone())).copied();
        }
        self.ops.iter().position(|op| op.tree == tree && op.key == *key)
    }
}
