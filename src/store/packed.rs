//! Lists of numbers as the bytes of a packed field of Protocol Buffers.
//!
//! A write of many series spends much of its time on a block's directory, and a cold query on reading many. Going
//! straight between numbers and bytes is several times quicker than a repeated field, and stores the same.

/// Each number as a varint: seven bits to a byte, lowest first, with the top bit set in all but the last.
pub(crate) fn pack_numbers(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let numbers = numbers.into_iter();
    let mut bytes = Vec::with_capacity(numbers.size_hint().0);
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes
}

/// Undoes [`pack_numbers`].
pub(crate) fn unpack_numbers(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> {
    let (count, mut rest) = (bytes.iter().filter(|&&byte| byte < 0x80).count(), bytes.iter());
    (0..count).map(move |_| {
        let (mut number, mut shift) = (0, 0);
        for &byte in rest.by_ref() {
            number |= u64::from(byte & 0x7f).wrapping_shl(shift);
            shift += 7;
            if byte < 0x80 {
                break;
            }
        }
        number
    })
}

/// Each number less the one before it, as the type `sint64`, which has the sign in its lowest bit.
pub(crate) fn pack_differences(numbers: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let mut previous = 0;
    pack_numbers(numbers.into_iter().map(|number| {
        let difference = number.wrapping_sub(previous);
        previous = number;
        (difference << 1 ^ difference >> 63) as u64
    }))
}

/// Undoes [`pack_differences`].
pub(crate) fn unpack_differences(bytes: &[u8]) -> impl ExactSizeIterator<Item = i64> {
    let mut total = 0i64;
    unpack_numbers(bytes).map(move |word| {
        total = total.wrapping_add((word >> 1) as i64 ^ -((word & 1) as i64));
        total
    })
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[derive(Clone, PartialEq, Message)]
    struct Repeated {
        #[prost(uint64, repeated, tag = 1)]
        numbers: Vec<u64>,
        #[prost(sint64, repeated, tag = 2)]
        differences: Vec<i64>,
    }

    #[derive(Clone, PartialEq, Message)]
    struct Packed {
        #[prost(bytes, tag = 1)]
        numbers: Vec<u8>,
        #[prost(bytes, tag = 2)]
        differences: Vec<u8>,
    }

    #[test]
    fn the_bytes_are_those_of_a_repeated_field() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            let signed: Vec<i64> = (0..length).map(|_| random.i64(..) >> random.u32(..64)).collect();
            let numbers: Vec<u64> = signed.iter().map(|&it| it as u64).collect();
            let packed =
                Packed { numbers: pack_numbers(numbers.clone()), differences: pack_differences(signed.clone()) };
            assert_eq!(Vec::from_iter(unpack_numbers(&packed.numbers)), numbers);
            assert_eq!(Vec::from_iter(unpack_differences(&packed.differences)), signed);
            let differences = signed.iter().zip([0].iter().chain(&signed)).map(|(it, before)| it.wrapping_sub(*before));
            let repeated = Repeated { numbers, differences: differences.collect() };
            assert_eq!(packed.encode_to_vec(), repeated.encode_to_vec());
        }
    }
}
