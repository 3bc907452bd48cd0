//! Samples held against an H100. Each checksum is of what the hardware gave for 256 pseudo-random points.

use softwarp_ir::intrinsic::texture::Geometry::{self, Cube, LayeredCube, LayeredLine, Line, Plane, Volume};

use super::AddressMode::{Border, Clamp, Mirror, Wrap};
use super::footprint::{ONE, SamplePoint, Tap, Taps};
use super::texel::Reader;
use super::{AddressMode, ChannelKind, Format, Image, Sampler, Texture, direct};
use crate::{Lanes, each_lane};

const FLOATS: Format = Format { kind: ChannelKind::Float, channel_bytes: 4, channels: 4 };

/// The texels of level `n` begin at word `n << LEVEL_SHIFT`.
const LEVEL_SHIFT: u32 = 16;

fn mix(x: u32) -> u32 {
    let x = x.wrapping_add(0x9e37_79b9).wrapping_mul(0x2c1b_3c6d);
    let x = (x ^ x >> 15).wrapping_mul(0x297a_2d39);
    x ^ x >> 14
}

fn whole(word: u32) -> u32 {
    ((mix(word) % 256) as f32).to_bits()
}

fn integers(kind: ChannelKind, channel_bytes: u8) -> Format {
    Format { kind, channel_bytes, channels: 4 }
}

fn sampler(mode: AddressMode) -> Sampler {
    let border = [1.0, 2.0, 3.0, 4.0].map(|fifths| 0.2 * fifths);
    Sampler { address_modes: [mode; 3], border, max_level: 10.0, ..Sampler::default() }
}

fn linear(mode: AddressMode) -> Sampler {
    Sampler { linear: true, ..sampler(mode) }
}

fn normalized(sampler: Sampler) -> Sampler {
    Sampler { normalized: true, ..sampler }
}

fn fractions(sampler: Sampler) -> Sampler {
    Sampler { fractions: true, ..sampler }
}

fn texture(format: Format, geometry: Geometry, size: [u32; 3], sampler: Sampler) -> Texture {
    let pitch = u64::from(size[0]) * format.texel_bytes();
    Texture { format, geometry, levels: vec![Image { address: 0, size, pitch }], sampler }
}

/// Samples a texture whose memory holds `word(0)`, `word(1)`, ... The last of the point is its layer and its level.
fn sample(texture: &Texture, word: fn(u32) -> u32, [x, y, z, w]: [f32; 4]) -> [u32; 4] {
    let geometry = texture.geometry;
    let reader = Reader::new(texture);
    let mut taps = Taps::new();
    let mut coordinates = [x, y, z];
    coordinates[geometry.coordinates()..].fill(0.0);
    let layer = if geometry.is_layered() { w as i32 as u32 } else { 0 };
    SamplePoint::new(texture, geometry, layer, coordinates, [0; 3]).taps(texture, Some(w), &mut taps);
    let read = |address: u64| {
        let bytes: Vec<u8> = (0..4).flat_map(|index| word(address as u32 / 4 + index).to_le_bytes()).collect();
        reader.unpack(bytes[..].into())
    };
    reader.blend(&taps.iter().map(|tap| (tap.address.map_or(reader.border(), read), tap.weight)).collect::<Vec<_>>())
}

/// Every part of every point lies between `low` and `high`.
fn checksum(texture: &Texture, word: fn(u32) -> u32, low: f32, high: f32) -> u32 {
    let part = |index| low + (high - low) * ((mix(index) % 65536) as f32 / 65536.0);
    let samples = (0..256).flat_map(|point| sample(texture, word, [0, 1, 2, 3].map(|index| part(4 * point + index))));
    samples.fold(0, |sum, channel| mix(sum ^ channel))
}

#[test]
fn linear_filtering_has_the_hardware_s_weights() {
    let plane = |sampler| texture(FLOATS, Plane, [7, 5, 1], sampler);
    assert_eq!(checksum(&texture(FLOATS, Line, [7, 1, 1], linear(Clamp)), whole, -1.0, 8.0), 0x6370_009f);
    assert_eq!(checksum(&plane(linear(Clamp)), whole, -1.0, 8.0), 0x8f19_0ccf);
    assert_eq!(checksum(&plane(normalized(linear(Wrap))), whole, -2.0, 2.0), 0x77bc_1144);
    assert_eq!(checksum(&plane(normalized(linear(Mirror))), whole, -2.0, 2.0), 0x656c_4f28);
    assert_eq!(checksum(&texture(FLOATS, Volume, [7, 5, 3], linear(Clamp)), whole, -1.0, 6.0), 0x0233_5214);
}

#[test]
fn points_outside_follow_the_address_mode() {
    let plane = |format, mode| texture(format, Plane, [7, 5, 1], sampler(mode));
    assert_eq!(checksum(&plane(FLOATS, Clamp), whole, 1.99, 2.01), 0x6419_54cf);
    assert_eq!(checksum(&plane(FLOATS, Wrap), whole, -9.0, 9.0), 0x0229_148b);
    assert_eq!(checksum(&plane(Format { channels: 2, ..FLOATS }, Border), whole, -1.0, 8.0), 0x8992_c18a);
    assert_eq!(checksum(&plane(integers(ChannelKind::Unsigned, 1), Border), mix, -1.0, 8.0), 0x3c2d_c52a);
    assert_eq!(checksum(&texture(FLOATS, LayeredLine, [7, 1, 3], sampler(Clamp)), whole, -2.0, 6.0), 0x7cf8_dcb9);
}

#[test]
fn integers_read_as_fractions() {
    use ChannelKind::{Signed, Unsigned};
    let ramp = |word: u32| word.wrapping_mul(0x0101_0101);
    let line = |kind, bytes| texture(integers(kind, bytes), Line, [256, 1, 1], fractions(sampler(Clamp)));
    assert_eq!(checksum(&line(Unsigned, 1), ramp, 0.0, 256.0), 0x80ac_780f);
    assert_eq!(checksum(&line(Signed, 1), ramp, 0.0, 256.0), 0xa666_c44b);
    assert_eq!(checksum(&line(Unsigned, 2), mix, 0.0, 256.0), 0x2b74_96c2);
    assert_eq!(checksum(&line(Signed, 2), mix, 0.0, 256.0), 0x212f_92fb);
    let plane = |kind, bytes, mode| texture(integers(kind, bytes), Plane, [7, 5, 1], fractions(linear(mode)));
    assert_eq!(checksum(&plane(Unsigned, 1, Border), mix, -1.0, 8.0), 0x1985_fdfa);
    assert_eq!(checksum(&plane(Unsigned, 2, Clamp), mix, -1.0, 8.0), 0x0815_fe21);
    assert_eq!(checksum(&plane(Signed, 2, Clamp), mix, -1.0, 8.0), 0x004f_5a8b);
}

#[test]
fn srgb_leaves_alpha_alone() {
    let sampler = Sampler { srgb: true, ..fractions(sampler(Clamp)) };
    let line = texture(integers(ChannelKind::Unsigned, 1), Line, [1, 1, 1], sampler);
    assert_eq!(sample(&line, |_| 0xfd_fe_89_17, [0.5; 4]), [0x3c0c_0000, 0x3e80_0000, 0x3f7e_0000, 0x3f7d_fdfe]);
}

#[test]
fn cube_maps_pick_and_filter_faces() {
    let cube = |sampler| texture(FLOATS, Cube, [4, 4, 6], normalized(sampler));
    assert_eq!(checksum(&cube(sampler(Clamp)), whole, -1.0, 1.0), 0xe8fd_d960);
    assert_eq!(checksum(&cube(linear(Clamp)), whole, -1.0, 1.0), 0x8fa4_d7a8);
    assert_eq!(checksum(&cube(linear(Wrap)), whole, -1.0, 1.0), 0x5da8_6142);
    assert_eq!(checksum(&texture(FLOATS, LayeredCube, [4, 4, 12], sampler(Clamp)), whole, -2.0, 3.0), 0x7bd4_228b);
}

#[test]
fn a_seamless_edge_blends_two_faces() {
    let cube = texture(FLOATS, Cube, [4, 4, 6], Sampler { seamless: true, ..linear(Clamp) });
    let face = |word: u32| ((word / 64) as f32).to_bits();
    assert_eq!(f32::from_bits(sample(&cube, face, [1.0, 0.0, 1.0, 0.0])[0]), (0.0 + 4.0) / 2.0);
}

#[test]
fn levels_are_chosen_biased_and_blended() {
    let level =
        |n: u32| Image { address: 4 * u64::from(n << LEVEL_SHIFT), size: [16 >> n, 16 >> n, 1], pitch: 256 >> n };
    let pyramid = |sampler| Texture { format: FLOATS, geometry: Plane, levels: (0..5).map(level).collect(), sampler };
    let levelled = |word: u32| match word % 4 {
        0 => ((word >> LEVEL_SHIFT) as f32).to_bits(),
        1 => ((1 - (word >> LEVEL_SHIFT) % 2) as f32).to_bits(),
        _ => whole(word),
    };
    let blended = Sampler { blend_levels: true, ..normalized(sampler(Wrap)) };
    let biased = Sampler { level_bias: 0.75, min_level: 0.5, max_level: 2.5, ..blended };
    assert_eq!(checksum(&pyramid(normalized(sampler(Wrap))), levelled, -1.0, 6.0), 0x8b1c_293b);
    assert_eq!(checksum(&pyramid(blended), levelled, -1.0, 6.0), 0xb548_1d4f);
    assert_eq!(checksum(&pyramid(biased), levelled, -1.0, 6.0), 0x3c80_4909);

    // The hardware took level 1.8945 for this gradient.
    let pyramid = pyramid(blended);
    let point = SamplePoint::new(&pyramid, Plane, 0, [0.0; 3], [0; 3]);
    assert!((point.level_for(&pyramid, [[-2.385 / 16.0, -2.907 / 16.0, 0.0], [0.0; 3]]) - 1.8945).abs() < 1.0 / 128.0);
}

#[test]
fn wild_coordinates_stay_inside_the_texture() {
    for geometry in [Volume, Cube] {
        for mode in [Wrap, Clamp, Mirror] {
            let texture = texture(FLOATS, geometry, [4, 4, 6], Sampler { seamless: true, ..normalized(linear(mode)) });
            for wild in [f32::NAN, f32::INFINITY, f32::MIN, 0.0] {
                let inside = |word| if word < 4 * 4 * 4 * 6 { 1f32.to_bits() } else { 0 };
                assert_eq!(sample(&texture, inside, [wild; 4]), [1f32.to_bits(); 4]);
            }
        }
    }
}

#[test]
fn the_direct_way_finds_the_texel_that_the_footprint_does() {
    let wild = [f32::NAN, f32::INFINITY, -1e-30, 4e9];
    for sampler in [sampler(Border), linear(Clamp), normalized(sampler(Wrap)), normalized(linear(Mirror))] {
        let texture = texture(FLOATS, Plane, [7, 5, 1], sampler);
        let mut served = 0;
        // Centres and edges of texels, and points a little to each side of them.
        let coordinate = |axis: usize, seed: u32| {
            let texels = (mix(seed) % 18) as f32 / 2.0 - 1.0 + ((mix(!seed) % 7) as f32 - 3.0) / 1024.0;
            let scale = if sampler.normalized { texture.levels[0].size[axis] as f32 } else { 1.0 };
            wild.get(seed as usize % 61).map_or(texels / scale, |&wild| wild)
        };
        for warp in 0..64 {
            let along = |axis| -> Lanes {
                std::array::from_fn(|lane| coordinate(axis, (64 * warp + 2 * lane + axis) as u32).to_bits().into())
            };
            let x = along(0);
            let y = along(1);
            let mut offsets = [0; _];
            for lane in each_lane(direct::locate(&texture, [&x, &y], &mut offsets)) {
                let point = [x[lane], y[lane], 0].map(|bits| f32::from_bits(bits as u32));
                let mut taps = Taps::new();
                SamplePoint::new(&texture, Plane, 0, point, [0; 3]).taps(&texture, None, &mut taps);
                assert_eq!(taps[..], [Tap { address: Some(offsets[lane]), weight: ONE }], "{point:?} {sampler:?}");
                served += 1;
            }
        }
        assert!(served > 20, "{sampler:?}");
    }
}
