//! Level 5 variables of thousands of small values, nested at random.

use fastrand::Rng;
use matgpu::Scalar;

use super::level5::Writer;
use super::random_bytes;

pub(crate) struct Trees {
    pub writer: Writer,
    /// One in this many texts and containers declares too long a length, as Octave's do.
    pub overstates: Option<usize>,
}

impl Trees {
    /// A file whose struct `s` has the long cell arrays `a` and `b` around a large array `x`.
    pub(crate) fn file(&self, rng: &mut Rng) -> Vec<u8> {
        let w = self.writer;
        let mut list = |len: usize| {
            let cells: Vec<_> = (0..len).map(|_| self.value(rng, 3)).collect();
            w.cell("", &[1, len], &cells)
        };
        let fields = [list(2000), w.doubles("", &[40_000, 1], &[1.5; 40_000]), list(1000)];
        w.file(&[w.structure("s", &[1, 1], &["a", "x", "b"], &fields), w.text("last", "end")])
    }

    /// A variable `c`, whose header shows that it has many values.
    pub(crate) fn long_cell(&self, rng: &mut Rng) -> Vec<u8> {
        let cells: Vec<_> = (0..5000).map(|_| self.value(rng, 2)).collect();
        self.writer.cell("c", &[1, cells.len()], &cells)
    }

    fn value(&self, rng: &mut Rng, depth: usize) -> Vec<u8> {
        let w = self.writer;
        if depth == 0 || rng.bool() {
            return self.leaf(rng);
        }
        let (len, is_cell) = (rng.usize(..4), rng.bool());
        let mut children =
            |count: usize| (0..count).map(|_| self.value(rng, depth - 1)).collect::<Vec<_>>();
        let loose = match is_cell {
            true => w.cell("", &[len, 1], &children(len)),
            false => w.structure("", &[1, len], &["p", "q"], &children(2 * len)),
        };
        self.maybe_overstated(rng, loose)
    }

    fn leaf(&self, rng: &mut Rng) -> Vec<u8> {
        let w = self.writer;
        let len = if rng.u8(..100) == 0 { 9000 } else { rng.usize(..12) };
        let mut part = || w.raw(Scalar::I16, &random_bytes(rng, 2 * len));
        let parts = [part(), part()];
        match rng.u8(..6) {
            0 => w.unassigned(),
            1 => self.maybe_overstated(rng, w.text("", &"t".repeat(len))),
            2 => w.sparse("", [3, 1], &[2], &[0, 1], &[w.numbers(Scalar::F64, &[len as f64])]),
            3 => w.dense(Scalar::F64, "", &[1, len], &parts),
            _ => w.dense(Scalar::I16, "", &[len, 1], &parts[..1]),
        }
    }

    fn maybe_overstated(&self, rng: &mut Rng, element: Vec<u8>) -> Vec<u8> {
        match self.overstates {
            Some(odds) if rng.usize(..odds) == 0 => {
                self.writer.overstated(&element, [4, 8, 56][rng.usize(..3)])
            }
            _ => element,
        }
    }
}
