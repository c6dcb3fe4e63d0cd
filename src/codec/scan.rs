//! The innermost loops of the text readers, which look at many bytes at once.

/// A one in each byte.
const ONES: u64 = u64::MAX / 255;

/// One bit for each byte of `block`, set if it is one of the `wanted`.
#[inline(always)]
pub fn matches<const N: usize>(block: &[u8; 64], wanted: [u8; N]) -> u64 {
    let mut hits = [0u8; 64];
    for (hit, &byte) in hits.iter_mut().zip(block) {
        *hit = if wanted.iter().fold(false, |any, &it| any | (byte == it)) { 0xff } else { 0 };
    }
    hits.as_chunks().0.iter().enumerate().fold(0, |mask, (at, bytes)| mask | top_bits(bytes) << (16 * at))
}

/// Where in `bytes` the `wanted` ones are. None of those may be zero.
#[inline(always)]
pub fn positions<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> impl Iterator<Item = usize> {
    let (mut blocks, mut mask, mut end) = (bytes.chunks(64), 0u64, 0);
    std::iter::from_fn(move || {
        while mask == 0 {
            let (chunk, mut block) = (blocks.next()?, [0; 64]);
            block[..chunk.len()].copy_from_slice(chunk);
            (mask, end) = (matches(&block, wanted), end + 64);
        }
        let at = end - 64 + mask.trailing_zeros() as usize;
        mask &= mask - 1;
        Some(at)
    })
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn top_bits(bytes: &[u8; 16]) -> u64 {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
    // SAFETY: every x86-64 processor has SSE2, and the load reads just the sixteen bytes.
    unsafe { _mm_movemask_epi8(_mm_loadu_si128(bytes.as_ptr().cast())) as u64 }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn top_bits(bytes: &[u8; 16]) -> u64 {
    // The product gathers the low bits of eight bytes in the highest byte.
    let gather = |word: u64| (word & ONES).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let words = u128::from_le_bytes(*bytes);
    gather(words as u64) | gather((words >> 64) as u64) << 8
}

/// The first byte from `at` on that is `a`, `b` or less than `below`, or else the end.
#[inline(always)]
pub fn find(bytes: &[u8], mut at: usize, [a, b, below]: [u8; 3]) -> usize {
    let under = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let hits = under(word ^ (ONES * u64::from(a)), 1) | under(word ^ (ONES * u64::from(b)), 1) | under(word, below);
        if hits != 0 {
            return at + hits.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    (at..bytes.len()).find(|&at| bytes[at] == a || bytes[at] == b || bytes[at] < below).unwrap_or(bytes.len())
}

/// As `a == b`, without the call that costs more than comparing a short string does.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    /// For `N` to twice `N` bytes, which the two ends cover.
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            4..8 => same_ends::<4>(a, b),
            8..16 => same_ends::<8>(a, b),
            16..=32 => same_ends::<16>(a, b),
            33..=64 => same_ends::<32>(a, b),
            _ => a == b,
        }
}

/// The number that the first `len` bytes spell, if that is a sign and up to eight digits and points. It may turn
/// down any text, and does turn down an integer with a leading zero.
#[inline(always)]
pub fn short_number(bytes: &[u8], len: usize) -> Option<f64> {
    const POWERS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let sign = usize::from(*bytes.first()? == b'-');
    let (word, len) = (*bytes[sign..].first_chunk::<8>()?, len.checked_sub(sign).filter(|len| (1..=8).contains(len))?);
    // Each byte becomes its digit, and the last digit moves to the highest byte.
    let digits = (u64::from_le_bytes(word) ^ (ONES * 0x30)) << (64 - 8 * len);
    let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES << 7);
    let (digits, decimals) = if others == 0 {
        (word[0] != b'0' || len == 1).then_some((digits, 0))?
    } else {
        let point = others.trailing_zeros() - 7;
        let before = (1 << point) - 1;
        let is_point = others.is_power_of_two() && (digits >> point) as u8 == b'.' ^ 0x30 && len > 1;
        is_point.then_some((digits & !(before << 8 | 0xff) | (digits & before) << 8, 7 - point / 8))?
    };
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let whole = (fours.wrapping_mul(10_000) + (fours >> 32)) as u32;
    // Both numbers are exact, so the quotient is correctly rounded.
    Some(f64::from_bits((f64::from(whole) / POWERS[decimals as usize]).to_bits() | (sign as u64) << 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_plain_ways() {
        let (mut rng, mut numbers) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let block: [u8; 64] = std::array::from_fn(|_| *rng.choice(b"0123456789012399.-,e\xf0").unwrap());
            let len = rng.usize(..11);
            if let Some(value) = short_number(&block, len) {
                let expected: f64 = str::from_utf8(&block[..len]).unwrap().parse().unwrap();
                assert_eq!(value.to_bits(), expected.to_bits());
                numbers += 1;
            }
            assert_eq!(
                matches(&block, *b",e"),
                (0..64).map(|at| u64::from(b",e".contains(&block[at])) << at).sum::<u64>()
            );
            assert_eq!(find(&block, len, *b"9e-"), (len..64).find(|&at| b"9e,".contains(&block[at])).unwrap_or(64));
            assert!(
                positions(&block.repeat(2)[len..], *b"e")
                    .eq((0..128 - len).filter(|at| block[(at + len) % 64] == b'e'))
            );
            let (mut other, len) = (block, rng.usize(..=64));
            other[rng.usize(..64)] = 0;
            assert_eq!(same(&block[..len], &other[..len]), block[..len] == other[..len]);
        }
        assert!(numbers > 4000);
    }
}
