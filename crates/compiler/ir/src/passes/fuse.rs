//! Fuses a multiplication with the additions and subtractions that it feeds, as ptxas does where none of them has a
//! rounding modifier.
//!
//! ptxas fuses only a product that disappears: all its uses must be such sums, in its own basic block, with the same
//! treatment of subnormals. Of two products in one sum, it fuses the first.

use crate::{BinaryOp, EntityVec, Function, Inst, Op, UnaryOp, Value};

/// A multiplication's result, perhaps negated or flushed.
#[derive(Clone, Copy)]
struct Product {
    multiplication: Inst,
    negated: bool,
}

/// Expects blocks to follow their dominators.
pub(super) fn fuse_multiply_adds(function: &mut Function, fusable: &[(Value, u32)]) {
    if fusable.is_empty() {
        return;
    }
    let mut groups = EntityVec::filled(None, function.types.len());
    for &(value, group) in fusable.iter() {
        groups[value] = Some(group);
    }
    let products = find_products(function, &groups);
    for block in function.blocks.keys() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let negations = fuse(function, inst, &products);
            function.blocks[block].insts.extend(negations.into_iter().chain([inst]));
        }
    }
}

/// The values that stand for a product which can be fused wherever it is used.
fn find_products(function: &Function, groups: &EntityVec<Value, Option<u32>>) -> EntityVec<Value, Option<Product>> {
    let mut products = EntityVec::<Value, Option<Product>>::filled(None, function.types.len());
    let mut other_uses: Vec<Value> = function.blocks.values().flat_map(|block| block.terminator.uses()).collect();
    for &inst in function.blocks.values().flat_map(|block| &block.insts) {
        let data = &function.insts[inst];
        match (&data.op, &data.args[..], &data.results[..]) {
            (&Op::Unary(op @ (UnaryOp::FNeg | UnaryOp::FFlush)), &[a], &[result]) => {
                let flips = op == UnaryOp::FNeg;
                products[result] = products[a].map(|product| Product { negated: product.negated != flips, ..product });
            }
            (Op::Binary(BinaryOp::FAdd | BinaryOp::FSub), &[a, b], &[sum]) => {
                let source = |value: Value| products[value].map(|product| product.multiplication);
                let group = |value| groups[function.insts[source(value)?].results[0]];
                other_uses.extend([a, b].into_iter().filter(|&v| group(v) != groups[sum] || source(a) == source(b)));
            }
            (Op::Binary(BinaryOp::FMul), factors, &[result]) if groups[result].is_some() => {
                products[result] = Some(Product { multiplication: inst, negated: false });
                other_uses.extend(factors);
            }
            (_, args, _) => other_uses.extend(args),
        }
    }
    let mut stays = EntityVec::filled(false, function.insts.len());
    for product in other_uses.into_iter().filter_map(|value| products[value]) {
        stays[product.multiplication] = true;
    }
    for product in products.values_mut() {
        product.take_if(|product| stays[product.multiplication]);
    }
    products
}

/// Gives the negations that must come before the fused instruction.
fn fuse(function: &mut Function, inst: Inst, products: &EntityVec<Value, Option<Product>>) -> Vec<Inst> {
    let mut negations = Vec::new();
    let data = &function.insts[inst];
    let Op::Binary(op @ (BinaryOp::FAdd | BinaryOp::FSub)) = data.op else { return negations };
    let left = data.args[0];
    let right = data.args[1];
    let subtracts = op == BinaryOp::FSub;
    let loc = data.loc;
    let (product, negates_product, addend, negates_addend) = match (products[left], products[right]) {
        (Some(product), _) => (product, false, right, subtracts),
        (None, Some(product)) => (product, subtracts, left, false),
        (None, None) => return negations,
    };
    let factors = function.insts[product.multiplication].args.clone();
    let mut signed = |value: Value, negated: bool| {
        if !negated {
            return value;
        }
        let negation = function.add_inst(Op::Unary(UnaryOp::FNeg), &[value], &[function.types[value]], loc);
        negations.push(negation);
        function.insts[negation].results[0]
    };
    let args = [signed(factors[0], product.negated != negates_product), factors[1], signed(addend, negates_addend)];
    let data = &mut function.insts[inst];
    data.op = Op::Fma;
    data.args = args[..].into();
    negations
}
