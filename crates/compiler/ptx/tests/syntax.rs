//! Parsing and printing.

use softwarp_ptx::limits::MAX_NESTING;
use softwarp_ptx::{Error, Module, decode};

/// The statements of a body, as they print.
fn reprint(body: &str) -> Result<String, Error> {
    let module = Module::index(format!(".version 8.0 .target sm_90 .entry k() {{ {body} }}"))?;
    let statements = module.function(&module.items()[0])?.body.unwrap();
    Ok(statements.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
}

#[test]
fn statements_print_as_they_were_written() {
    for statement in [
        "@!%p1 ld.shared::cta.L2::128B.v2.f32 {%f1, _}, [%r1+-8];",
        "tex.2d.v4.f32.f32 {a, b, c, d}|p, [t, s, {x, y}];",
        "vmad.s32.s32.u32 d, -a.h0, b.b1, table[i+2];",
        "setp.lt.and.f32 p|q, a, 0f3F800000, !r;",
        "call (r), f, (a, 1), prototype;",
        "never.heard.of it;",
        ".reg .v4 .f32 %v<3>; { label: }",
        ".shared .align 16 .b8 tile[2][8];",
        ".global .u8 bytes[] = {1, 0xff00(generic(x)+4)};",
        ".loc 2 3 4, function_name $L__name+8, inlined_at 1 2 3",
        "list: .branchtargets a, b<4>; .pragma \"nounroll\";",
    ] {
        assert_eq!(reprint(statement).as_deref(), Ok(statement));
    }
}

#[test]
fn constant_expressions_are_evaluated() {
    for (expression, value) in [
        ("0x10 + 010 + 0b10 + 10U", "36"),
        ("1 + 2 * 3 << 1 | 1", "15"),
        ("-8 >> 1", "-4"),
        ("(.u64) -8 >> 61", "7"),
        ("-1 < 0 && !(-1 < 0U) ? WARP_SZ : 0", "32"),
        ("~0 == 18446744073709551615", "1"),
        ("1.5e+1 / 30", "0d3FE0000000000000"),
        ("-0f3F800000", "0fBF800000"),
    ] {
        assert_eq!(reprint(&format!("mov a, {expression};")), Ok(format!("mov a, {value};")), "{expression}");
    }
}

#[test]
fn mistakes_are_explained() {
    let deep =
        |open: &str, close: &str| format!("{}1{}", open.repeat(100 * MAX_NESTING), close.repeat(100 * MAX_NESTING));
    for (body, message) in [
        ("mov a, 1 / 0;".to_owned(), "`/` has no value for these operands"),
        ("mov a, 99999999999999999999;".to_owned(), "expected a number or a name, found `99999999999999999999`"),
        ("mov a, é;".to_owned(), "expected a number or a name, found `é`"),
        ("ld a, [];".to_owned(), "an address is empty"),
        (".reg .b33 a;".to_owned(), "`.b33` is no type"),
        (".local .align 3 .b8 a;".to_owned(), "an alignment must be a power of two"),
        ("/* ret;".to_owned(), "this `{` is never closed"),
        (deep("{", "}"), "nesting is deeper than the limit of 128 levels"),
        (format!("mov a, {};", deep("(", ")")), "nesting is deeper than the limit of 128 levels"),
        (format!("mov a, {};", deep("-", "")), "nesting is deeper than the limit of 128 levels"),
    ] {
        assert_eq!(reprint(&body).unwrap_err().message, message);
    }
    let message = Module::index("int main() {}").unwrap_err().to_string();
    assert_eq!(message, "malformed PTX at line 1: expected the `.version` directive that PTX starts with, found `int`");
}

#[test]
fn the_index_skips_bodies_without_being_fooled_by_them() {
    let text = ".version 8.0 .target sm_90a, debug .entry a() { ?? // }\n /* } */ \"}\" {} } .entry b() { ret; }";
    let module = Module::index(text).unwrap();
    assert_eq!((module.version(), module.target(), module.architecture()), ((8, 0), "sm_90a", 90));
    assert!(module.function(&module.items()[0]).is_err());
    assert_eq!(module.function(&module.items()[1]).unwrap().name, "b");
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let bytes = b"\xef\xbb\xbf.version 8.0\r\n.target sm_90 // caf\xe9\r\n\
        .file 1 \"/a b/caf\\303\\251 \\\"x\\\".cu\", 0, 0\r\n.file 2 \"/dir\" \"f.cu\"\r\n.entry k() {\r\n?\r\n}\0junk";
    let module = Module::index(decode(bytes)).unwrap();
    assert_eq!((module.file(1), module.file(2)), (Some("/a b/café \"x\".cu"), Some("/dir/f.cu")));
    assert_eq!(module.function(&module.items()[0]).unwrap_err().line, 6);
}

#[test]
fn a_module_past_the_limit_is_refused() {
    let text = String::from_utf8(vec![0; softwarp_ptx::limits::MAX_MODULE_BYTES + 1]).unwrap();
    assert!(Module::index(text).unwrap_err().to_string().contains("larger than the limit"));
}
