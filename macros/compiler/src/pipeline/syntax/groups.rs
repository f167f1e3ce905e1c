//! Keeps the grouping of a macro's `$e`.
//!
//! When `macro_rules!` writes a pipeline, `$e * 2` arrives with invisible brackets around `$e`.
//! rustc ignores those in an attribute's output, so `1 + 2` would become `1 + 2 * 2`.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::Expr;

use super::glance::Glance;
use super::names::{hide, regroup};

/// Turns invisible brackets into parentheses, wherever they could matter.
pub fn make_visible(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let visible = |(at, token): (usize, &TokenTree)| {
        let TokenTree::Group(group) = token else { return token.clone() };
        if matches!(&tokens[..at], [.., TokenTree::Ident(name), bang] if name == "stringify" && is_punct(bang, '!'))
        {
            return token.clone();
        }
        // Brackets that are rebuilt no longer have a span for each end.
        if group.delimiter() != Delimiter::None && !Glance::of(group.stream()).has_invisible_groups
        {
            return token.clone();
        }
        let inside = make_visible(group.stream());
        // syn would take `$block` for the start of an expression, and demand a `;` after it.
        if group.delimiter() == Delimiter::None
            && let [block @ TokenTree::Group(braces)] = &Vec::from_iter(inside.clone())[..]
            && braces.delimiter() == Delimiter::Brace
        {
            return block.clone();
        }
        let (before, after) = (&tokens[..at], &tokens[at + 1..]);
        let is_alone =
            before.last().is_none_or(is_separator) && after.first().is_none_or(is_separator);
        if group.delimiter() != Delimiter::None || is_alone || !can_come_apart(&inside, after) {
            return regroup(group, inside);
        }
        let mut parenthesised = Group::new(Delimiter::Parenthesis, inside);
        parenthesised.set_span(hide(group.span()));
        parenthesised.into()
    };
    tokens.iter().enumerate().map(visible).collect()
}

fn is_separator(token: &TokenTree) -> bool {
    is_punct(token, ',') || is_punct(token, ';')
}

fn is_punct(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign)
}

/// Whether the tokens are an expression that binds less tightly than its neighbours may.
fn can_come_apart(tokens: &TokenStream, after: &[TokenTree]) -> bool {
    match syn::parse2(tokens.clone()) {
        // A negative literal may be the end of a range pattern, which takes no parentheses.
        Ok(Expr::Unary(unary)) if matches!(*unary.expr, Expr::Lit(_)) => is_receiver(after),
        Ok(Expr::Lit(_)) => tokens.to_string().starts_with('-') && is_receiver(after),
        // `$e(..)` calls the field's value, and is no call of a method.
        Ok(Expr::Field(_)) => {
            matches!(after.first(), Some(TokenTree::Group(it)) if it.delimiter() == Delimiter::Parenthesis)
        }
        Ok(Expr::If(_) | Expr::Match(_)) => after
            .first()
            .is_some_and(|next| matches!(next, TokenTree::Punct(_)) && !is_separator(next)),
        Ok(expr) => matches!(
            expr,
            Expr::Assign(_)
                | Expr::Binary(_)
                | Expr::Break(_)
                | Expr::Cast(_)
                | Expr::Closure(_)
                | Expr::Range(_)
                | Expr::RawAddr(_)
                | Expr::Reference(_)
                | Expr::Return(_)
                | Expr::Struct(_)
                | Expr::Unary(_)
        ),
        Err(_) => false,
    }
}

fn is_receiver(after: &[TokenTree]) -> bool {
    matches!(after, [dot, TokenTree::Ident(_), ..] if is_punct(dot, '.'))
}
