//! The faces of a cube map, which are +x, -x, +y, -y, +z and -z in that order.

/// The face that a direction points at, the normalised coordinates there, and the length along the face's axis.
pub(super) fn project([x, y, z]: [f32; 3]) -> (u32, [f32; 2], f32) {
    let (face, along, s, t) = if z.abs() >= x.abs().max(y.abs()) {
        if z < 0.0 { (5, z, -x, -y) } else { (4, z, x, -y) }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { (3, y, x, -z) } else { (2, y, x, z) }
    } else if x < 0.0 {
        (1, x, z, -y)
    } else {
        (0, x, -z, -y)
    };
    (face, [s, t].map(|across| ((across / along.abs() + 1.0) / 2.0).min(1f32.next_down())), along.abs())
}

/// The texel of a neighbouring face that lies where this one would, if it is outside its own.
pub(super) fn across_edge(face: u32, texel: [i64; 2], size: u32) -> (u32, [i64; 2]) {
    if texel.iter().all(|index| (0..size.into()).contains(index)) {
        return (face, texel);
    }
    let [s, t] = texel.map(|index| (2 * index + 1) as f32 / size as f32 - 1.0);
    let directions = [[1.0, -t, -s], [-1.0, -t, s], [s, 1.0, t], [s, -1.0, -t], [s, -t, 1.0], [-s, -t, -1.0]];
    let (face, coordinates, _) = project(directions[face as usize]);
    (face, coordinates.map(|coordinate| (coordinate * size as f32) as i64))
}
