//! Pictures of one warp's request: the sectors that it fetches, or its wavefronts through the banks.

use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use super::Text;
use crate::rules::{Action, BANKS, Memory, Request, SECTOR_BYTES, WARP_SIZE, WORD_BYTES, lanes};
use crate::units::{bytes, percent, plural};
use crate::work::Place;

const LEFT: f64 = 64.0;
/// The width of a lane's or a bank's column.
const COLUMN: f64 = 33.0;
const ROW_WIDTH: f64 = COLUMN * WARP_SIZE as f64;
const WIDEST_SECTOR: f64 = 200.0;
/// The space between sectors that are not neighbours, as a part of a sector's width.
const JUMP: f64 = 0.35;

pub(super) fn draw(out: &mut Formatter<'_>, request: &Request, place: Option<&Place>) -> fmt::Result {
    let cost = request.cost();
    let action = match request.action {
        Action::Load => "load",
        Action::Store => "store",
        Action::Atomic => "atomic",
    };
    let (memory, units) = match request.memory {
        Memory::Global => ("global", plural(cost.units.into(), "sector", "sectors")),
        Memory::Shared => ("shared", plural(cost.units.into(), "wavefront", "wavefronts")),
    };
    let (class, verdict) = match cost.excess() {
        0 => ("good", "the fewest possible".to_owned()),
        _ => ("bad", format!("where {} would do", cost.ideal)),
    };
    let at = place.map_or(String::new(), |place| format!("at {}", Text(place)));
    writeln!(
        out,
        "<figure><h3>One warp's worst {memory} {action}: <span class={class}>{units}, {verdict}</span> <small>{at}</small></h3>"
    )?;
    match request.memory {
        Memory::Global => sectors(out, request)?,
        Memory::Shared => banks(out, request)?,
    }
    writeln!(out, "</figure>")
}

fn open(out: &mut Formatter<'_>, height: f64, label: &str) -> fmt::Result {
    writeln!(out, "<svg viewBox='0 0 {} {height}' role=img aria-label='{label}'>", LEFT + ROW_WIDTH)
}

fn colour(lane: usize) -> String {
    format!("hsl({} 62% 42%)", 165 + 5 * lane)
}

fn centre(column: usize) -> f64 {
    LEFT + (column as f64 + 0.5) * COLUMN
}

fn sectors(out: &mut Formatter<'_>, request: &Request) -> fmt::Result {
    let touched: BTreeSet<u64> = request.active_addresses().map(|address| address / SECTOR_BYTES).collect();
    let mut starts: Vec<(u64, f64)> = Vec::new();
    for sector in touched {
        let start =
            starts.last().map_or(0.0, |&(last, start)| start + if last + 1 == sector { 1.0 } else { 1.0 + JUMP });
        starts.push((sector, start));
    }
    let span = starts.last().map_or(1.0, |last| last.1 + 1.0);
    let width = (ROW_WIDTH / span).min(WIDEST_SECTOR);
    let left = |start: f64| LEFT + (ROW_WIDTH - span * width) / 2.0 + start * width;

    open(out, 132.0, "The sectors that the lanes touch")?;
    writeln!(out, "<text x=0 y=18>lane</text><text x=0 y=116>sector</text>")?;
    for (index, &(sector, start)) in starts.iter().enumerate() {
        writeln!(out, "<rect class=wasted x={:.1} y=94 width={width:.1} height=34 />", left(start))?;
        if starts.get(index + 1).is_some_and(|next| next.0 > sector + 1) {
            writeln!(out, "<text class='mid small' x={:.1} y=114>··</text>", left(start + 1.0 + JUMP / 2.0))?;
        }
    }
    for lane in 0..WARP_SIZE {
        let x = centre(lane);
        let address = request.addresses[lane];
        let active = request.active >> lane & 1 == 1;
        let fill = if active { colour(lane) } else { "#cbd2dc".to_owned() };
        writeln!(out, "<circle cx={x} cy=13 r=12 fill='{fill}' /><text class=lane x={x} y=17>{lane}</text>")?;
        let Some(&(_, start)) = starts.iter().find(|(sector, _)| active && *sector == address / SECTOR_BYTES) else {
            continue;
        };
        let used = width * f64::from(request.size) / SECTOR_BYTES as f64;
        let from = left(start + (address % SECTOR_BYTES) as f64 / SECTOR_BYTES as f64);
        let to = from + used / 2.0;
        writeln!(out, "<path class=link stroke='{fill}' d='M{x} 25C{x} 62 {to:.1} 58 {to:.1} 94' />")?;
        writeln!(
            out,
            "<rect x={from:.1} y=94 width={used:.1} height=34 fill='{fill}'><title>lane {lane}: byte {address}</title></rect>"
        )?;
    }
    for &(_, start) in &starts {
        writeln!(out, "<rect class=sector x={:.1} y=91 width={width:.1} height=40 />", left(start))?;
    }
    let wanted = request.active_addresses().collect::<BTreeSet<_>>().len() as f64 * f64::from(request.size);
    let moved = starts.len() as f64 * SECTOR_BYTES as f64;
    writeln!(
        out,
        "</svg><figcaption>Memory moves in 32-byte sectors. The lanes want {} and {} move, so {} is used.{}</figcaption>",
        bytes(wanted),
        bytes(moved),
        percent(wanted / moved),
        if wanted < moved { " Pale red bytes move for nothing." } else { "" },
    )
}

/// For each wavefront and each bank, the word that it serves and the lanes that want it.
type Wavefronts = Vec<[Option<(u64, Vec<usize>)>; BANKS]>;

fn wavefronts(request: &Request) -> Wavefronts {
    let mut wavefronts = Wavefronts::new();
    for group in request.groups() {
        let first_wavefront = wavefronts.len();
        for lane in lanes(group) {
            let first_word = request.addresses[lane] / WORD_BYTES;
            for word in first_word..first_word + u64::from(request.size).div_ceil(WORD_BYTES) {
                let bank = word as usize % BANKS;
                let fits = |served: &Option<(u64, _)>| {
                    served.as_ref().is_none_or(|served| served.0 == word && request.action != Action::Atomic)
                };
                let wavefront = (first_wavefront..wavefronts.len())
                    .find(|&wavefront| fits(&wavefronts[wavefront][bank]))
                    .unwrap_or(wavefronts.len());
                wavefronts.resize_with(wavefronts.len().max(wavefront + 1), Default::default);
                wavefronts[wavefront][bank].get_or_insert((word, Vec::new())).1.push(lane);
            }
        }
    }
    wavefronts
}

fn banks(out: &mut Formatter<'_>, request: &Request) -> fmt::Result {
    const TOP: f64 = 22.0;
    let wavefronts = wavefronts(request);
    let (row, size) = if wavefronts.len() > 12 { (11.0, "tiny") } else { (26.0, "") };
    open(out, TOP + row * wavefronts.len() as f64, "The banks that the lanes touch in each wavefront")?;
    writeln!(out, "<text x=0 y=14>bank</text>")?;
    (0..BANKS).try_for_each(|bank| write!(out, "<text class=mid x={} y=14>{bank}</text>", centre(bank)))?;
    for (index, wavefront) in wavefronts.iter().enumerate() {
        let y = TOP + row * index as f64;
        let baseline = TOP + row * (index as f64 + 0.5) + row.sqrt() * 0.8;
        writeln!(out, "<text class='{size}' x=0 y={baseline:.1}>{}</text>", index + 1)?;
        writeln!(
            out,
            "<path class=idle d='M{} {}h{ROW_WIDTH}' stroke-width={} />",
            LEFT + 1.0,
            y + (row - 1.5) / 2.0,
            row - 1.5
        )?;
        for (bank, (word, wanted_by)) in
            wavefront.iter().enumerate().filter_map(|(bank, served)| Some((bank, served.as_ref()?)))
        {
            let x = centre(bank);
            let lane = wanted_by[0];
            let more = if wanted_by.len() > 1 { "+" } else { "" };
            writeln!(
                out,
                "<rect x={} y={y} width={} height={} fill='{}'><title>word {word}: lanes {wanted_by:?}</title></rect>\
                 <text class='lane {size}' x={x} y={baseline:.1}>{lane}{more}</text>",
                x - COLUMN / 2.0 + 1.0,
                COLUMN - 2.0,
                row - 1.5,
                colour(lane),
            )?;
        }
    }
    writeln!(
        out,
        "</svg><figcaption>Each row is a wavefront, in which each of the 32 banks serves one 4-byte word. Numbers are lanes; grey banks \
         stand idle.</figcaption>"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::request;

    #[test]
    fn the_picture_has_as_many_wavefronts_as_the_rules_count() {
        for (size, action, stride) in
            [(4, Action::Load, 32), (8, Action::Load, 0), (16, Action::Store, 6), (4, Action::Atomic, 0)]
        {
            let request = request(Memory::Shared, action, size, |lane| lane * stride);
            assert_eq!(wavefronts(&request).len(), request.cost().units as usize, "{size} {action:?} {stride}");
        }
    }
}
