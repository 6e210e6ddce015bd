//! The options that `load` and `export` share, and the contradictions among them.

use std::collections::HashSet;
use std::num::NonZero;
use std::str::FromStr;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use super::wrong_usage;
use crate::{Error, Inflate, LoadOptions, Order, Packing, Pin, Scalar, Selection};

#[derive(Args)]
pub(super) struct Options {
    /// Only this variable, field, cell or slice, such as 's.x' or 'A(:,:,5)'; repeatable
    #[arg(long = "var", value_name = "PATH")]
    paths: Vec<String>,
    /// Where the data goes [default: auto for load, host for export]
    #[arg(long, value_name = "PLACE")]
    to: Option<To>,
    /// The CUDA device [default: 0]
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
    /// The most threads to keep busy [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// pitched, linear, padded:N, driver-pitch or texture [default: pitched on a GPU, else linear]
    #[arg(long)]
    layout: Option<LayoutName>,
    /// Which index varies fastest: the first (col, the default) or the last (row)
    #[arg(long, value_parser = PossibleValuesParser::new(["col", "row"]).map(order_named))]
    pub order: Option<Order>,
    /// Cast every --var to TYPE, or one of them with PATH=TYPE; repeatable
    #[arg(long = "dtype", value_name = "[PATH=]TYPE")]
    casts: Vec<Cast>,
    /// How host memory is page-locked
    #[arg(long, value_name = "HOW", default_value = "auto")]
    #[arg(value_parser = one_of::<Pin>(&["auto", "host-alloc", "register", "mlock"]))]
    pub pin: Pin,
    /// Where compressed data is inflated
    #[arg(long, value_name = "PLACE", default_value = "auto")]
    #[arg(value_parser = one_of::<Inflate>(&["auto", "cpu", "gpu"]))]
    pub inflate: Inflate,
    /// How the parts of complex numbers lie in memory
    #[arg(long, value_name = "FORM", default_value = "interleaved")]
    complex: ComplexForm,
    /// Skip a v7 variable's checksum: a slice stops early, and a stream without its trailer loads
    #[arg(long)]
    no_checksum: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum To {
    /// The GPU, else page-locked memory, else pageable memory
    Auto,
    /// Device memory
    Gpu,
    /// Page-locked host memory
    Pinned,
    /// Pageable host memory
    Host,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ComplexForm {
    Interleaved,
    Split,
}

#[derive(Clone, Copy, PartialEq)]
enum LayoutName {
    Packed(Packing),
    Texture,
}

impl FromStr for LayoutName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.parse() {
            Ok(packing) => Ok(Self::Packed(packing)),
            Err(_) if name == "texture" => Ok(Self::Texture),
            Err(_) => Err("use pitched, linear, driver-pitch, texture, or padded:N with N above 0"),
        }
    }
}

#[derive(Clone)]
struct Cast {
    path: Option<String>,
    scalar: Scalar,
}

impl FromStr for Cast {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (path, name) = text.rsplit_once('=').unzip();
        Ok(Self { path: path.map(str::to_owned), scalar: name.unwrap_or(text).parse()? })
    }
}

fn order_named(name: String) -> Order {
    if name == "row" { Order::Row } else { Order::Column }
}

/// The library's parser, with the names that help and completions offer.
pub(super) fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

impl Options {
    pub(super) fn wants_textures(&self) -> bool {
        self.layout == Some(LayoutName::Texture)
    }

    /// Whether any option says where or how arrays lie in memory.
    pub(super) fn names_memory(&self) -> bool {
        (self.to, self.device, self.layout, self.order, self.pin, self.complex)
            != (None, None, None, None, Pin::Auto, ComplexForm::Interleaved)
    }

    pub(super) fn threads(&self) -> Option<usize> {
        self.threads.map(NonZero::get)
    }

    /// What `--to` says or, if it leaves that open, what the other options need.
    pub(super) fn to(&self, default: To) -> Result<To> {
        let pins = self.pin != Pin::Auto;
        let names_idle_device = self.device.is_some() && self.inflate != Inflate::Gpu;
        let to = match self.to {
            None | Some(To::Auto) if self.wants_textures() => To::Gpu,
            None | Some(To::Auto) if pins => To::Pinned,
            None | Some(To::Auto) if names_idle_device => To::Gpu,
            to => to.unwrap_or(default),
        };
        let contradictions = [
            (pins && to != To::Pinned, "--pin needs --to pinned"),
            (self.wants_textures() && to != To::Gpu, "--layout texture needs --to gpu"),
            (
                self.wants_textures()
                    && (self.order == Some(Order::Row) || self.complex == ComplexForm::Split),
                "a texture has a layout of its own, so it takes neither --order row nor --complex split",
            ),
            (
                names_idle_device && (to == To::Host || self.pin == Pin::Mlock),
                "--device names a GPU, but --to host and --pin mlock use none without --inflate gpu",
            ),
        ];
        match contradictions.into_iter().find(|&(holds, _)| holds) {
            Some((_, message)) => Err(wrong_usage(message)),
            None => Ok(to),
        }
    }

    /// Each `--var` once, with its `--dtype`.
    pub(super) fn selections(&self) -> Result<Vec<Selection>> {
        if self.paths.is_empty() && !self.casts.is_empty() {
            return Err(wrong_usage(
                "--dtype needs --var: casting everything would corrupt labels, which MATLAB keeps as doubles",
            ));
        }
        let cast_for = |path: Option<&String>| {
            self.casts.iter().find(|cast| cast.path.as_ref() == path).map(|cast| cast.scalar)
        };
        for Cast { path, scalar } in &self.casts {
            if let Some(path) = path.as_ref().filter(|path| !self.paths.contains(path)) {
                return Err(wrong_usage(format!("--dtype {path}={scalar} needs --var {path}")));
            }
            if cast_for(path.as_ref()) != Some(*scalar) {
                return Err(wrong_usage(
                    "--dtype gives a variable two types; for a type each, write --dtype PATH=TYPE",
                ));
            }
        }
        let mut seen = HashSet::new();
        let select = |path: &String| Selection {
            path: path.clone(),
            cast: cast_for(Some(path)).or(cast_for(None)),
        };
        Ok(self.paths.iter().filter(|&path| seen.insert(path)).map(select).collect())
    }

    /// The options that do not depend on the destination, with nothing selected.
    pub(super) fn for_reading(&self) -> LoadOptions {
        let options = LoadOptions::new().checksum(!self.no_checksum);
        self.threads().into_iter().fold(options, LoadOptions::threads)
    }

    /// All the options, with nothing selected.
    pub(super) fn for_loading(&self) -> LoadOptions {
        let mut options = self.device.into_iter().fold(self.for_reading(), LoadOptions::device);
        if let Some(LayoutName::Packed(packing)) = self.layout {
            options = options.layout(packing);
        }
        options
            .order(self.order.unwrap_or_default())
            .split_complex(self.complex == ComplexForm::Split)
            .inflate(self.inflate)
    }
}
