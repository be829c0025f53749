//! Filters as Python's `lzma` describes them: `NAME,KEY=NUMBER,...`, with any `preset` first.

use std::str::FromStr;

use liblzma::stream::{Error, Filters, LzmaOptions, MatchFinder, Mode, PRESET_DEFAULT};

pub fn number<T: FromStr>(text: &str) -> Result<T, Error> {
    text.parse().map_err(|_| Error::Options)
}

fn settings(filter: &str) -> impl Iterator<Item = Result<(&str, u32), Error>> {
    filter.split(',').skip(1).map(|setting| {
        let (key, value) = setting.split_once('=').ok_or(Error::Options)?;
        Ok((key, number(value)?))
    })
}

pub fn lzma_options(filter: &str) -> Result<LzmaOptions, Error> {
    let mut options = LzmaOptions::new_preset(PRESET_DEFAULT)?;
    for setting in settings(filter) {
        match setting? {
            ("preset", preset) => options = LzmaOptions::new_preset(preset)?,
            ("dict_size", size) => _ = options.dict_size(size),
            ("lc", bits) => _ = options.literal_context_bits(bits),
            ("lp", bits) => _ = options.literal_position_bits(bits),
            ("pb", bits) => _ = options.position_bits(bits),
            ("nice_len", length) => _ = options.nice_len(length),
            ("depth", depth) => _ = options.depth(depth),
            ("mode", 1) => _ = options.mode(Mode::Fast),
            ("mode", 2) => _ = options.mode(Mode::Normal),
            ("mf", id) => _ = options.match_finder(match_finder(id)?),
            _ => return Err(Error::Options),
        }
    }
    Ok(options)
}

fn match_finder(id: u32) -> Result<MatchFinder, Error> {
    use MatchFinder::{BinaryTree2, BinaryTree3, BinaryTree4, HashChain3, HashChain4};
    let all = [
        HashChain3,
        HashChain4,
        BinaryTree2,
        BinaryTree3,
        BinaryTree4,
    ];
    let found = all.into_iter().find(|&finder| finder as u32 == id);
    found.ok_or(Error::Options)
}

pub fn chain(descriptions: &[&str]) -> Result<Filters, Error> {
    let mut filters = Filters::new();
    for filter in descriptions {
        // The distance of a delta filter, or the start offset of a branch filter.
        let only = settings(filter).next().transpose()?.map(|(_, value)| value);
        let offset = only.unwrap_or(0).to_le_bytes();
        match filter.split(',').next().unwrap_or_default() {
            "lzma1" => filters.lzma1(&lzma_options(filter)?),
            "lzma2" => filters.lzma2(&lzma_options(filter)?),
            "delta" => {
                let stored = u8::try_from(only.unwrap_or(1).wrapping_sub(1));
                filters.delta_properties(&[stored.map_err(|_| Error::Options)?])?
            }
            "x86" => filters.x86_properties(&offset)?,
            "powerpc" => filters.powerpc_properties(&offset)?,
            "ia64" => filters.ia64_properties(&offset)?,
            "arm" => filters.arm_properties(&offset)?,
            "armthumb" => filters.arm_thumb_properties(&offset)?,
            "sparc" => filters.sparc_properties(&offset)?,
            _ => return Err(Error::Options),
        };
    }
    Ok(filters)
}
