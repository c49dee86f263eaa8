// test_bindings.py has the libraries, and what this must print.
mod net;
mod small;

use net::{Complex, Error, Stored, View, ViewMut, F16};

macro_rules! show {
    ($name:expr, $($value:expr),*) => {
        let text = [$(format!("{:?}", $value)),*].join(" ");
        println!("{}: {}", $name, text.replace(['[', ']', ','], "").replace("true", "1"));
    };
}

fn fails<T, E: std::error::Error>(name: &str, result: Result<T, E>) {
    println!("{}: {}", name, result.err().unwrap());
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let x: Vec<f32> = (0..12).map(|i| i as f32).collect();
    let (r0, r2, r3) = net::ranks(View::new(&x[..1], [])?, View::new(&x[..6], [2, 3])?, View::new(&x, [2, 3, 2])?)?;
    show!("ranks", r0[[]], r2.as_slice().unwrap(), r3.to_vec());
    let view = View::with_strides(&x, 3, [4, 3], [-1, 4])?;
    let array = net::strided(view)?;
    show!("strided", array.to_vec());
    show!("strided32", unsafe { small::strided(small::View::with_strides(&x, 3, [4, 3], [-1, 4])?) }?.to_vec());
    show!("chained", std::thread::spawn(move || net::strided(&array)).join().unwrap()?.to_vec());
    show!("empty", net::strided(View::new(&[], [0, 3])?)?.to_vec().len());
    show!("offset", net::offset(View::with_strides(&x, 0, [3], [2])?)?.to_vec());
    show!("backwards", net::backwards(0)?.to_vec());
    let mut y = x.clone();
    net::fill(ViewMut::with_strides(&mut y, 0, [3, 2], [4, 2])?, 9.0)?;
    show!("fill", y);
    let any = net::any_tensor(&net::unranked(r3.view().unranked())?)?;
    show!("unranked", any.sizes().len(), any.to_vec());
    let any = unsafe { small::unranked(small::View::new(&x, [2, 3, 2])?.unranked()) }?;
    show!("unranked32", any.sizes().len(), any.to_vec());

    let (layout, sizes) = (net::TILED_X0_LAYOUT, [3, 5]);
    let mut slots = vec![0; layout.storage_bytes(sizes) / 4];
    for i in 0..15 {
        slots[layout.position(sizes, [i / 5, i % 5])] = i as i32;
    }
    let mut tiled = net::tiled(Stored { slots: &slots, sizes })?;
    for i in (1..slots.len()).filter(|&i| slots[i] == 0) {
        tiled.slots[i] = 0; // The padding of a result is undefined.
    }
    show!("tiled", &tiled.slots[..]);
    let last = layout.position(tiled.sizes, [2, 4]);
    show!("tiled32", unsafe { small::tiled(small::Stored { slots: &tiled.slots, sizes }) }?.slots[last]);
    net::poke(Stored { slots: &mut tiled.slots, sizes }, 2, 4, 77)?;
    show!("poke", tiled.slots[last]);
    let packed = net::packed(Stored { slots: &[0x21, 0x0E], sizes: [3] })?.slots;
    show!("packed", net::nibble(Stored { slots: &packed, sizes: [3] }, 2)?, packed[0], packed[1] & 15);

    let (number, numbers) = net::same_complexf32(Complex { re: 1.0, im: 2.5 }, &[Complex { re: 0.0, im: -1.0 }])?;
    let half = if net::same_f16(F16(0x3E00), &[])?.0 == F16(0x3E00) { 1.5 } else { 0.0 };
    show!("scalars", net::same_i1(true, &[])?.0, net::same_i4(-3, &[])?.0, net::same_ui8(200, &[])?.0,
        net::same_i24(-5, &[])?.0, net::same_i64(1 << 40, &[])?.0, net::same_f64(1.5, &[])?.0, number.im,
        numbers[[0]].im, half);
    let ((number, (array,), ()), byte) = net::pair((7, (&x,), ()), -1)?;
    show!("pair", number, array.to_vec(), byte);
    let (first, (), second, nested, flag, plain) = net::tasks(&x, true, -3)?;
    show!("tasks", first.to_vec(), second.to_vec(), nested, flag, plain.to_vec());
    net::main(&x[3..], &mut y)?;
    show!("globals", net::primes().to_vec(), unsafe { net::total() }[[]], y[0]);
    let calls: [fn() -> Result<i32, Error>; 14] = [
        net::class, net::r#match, net::self_, net::def, net::a_b_, net::a_b, net::EOF, net::Ok_, net::drop,
        net::property, net::_call, net::load, net::View, net::x_9,
    ];
    show!("names", calls.map(|call| call().unwrap()), net::names(0, 0, 0, 0, 0, 0, 0, 9, 4)?);
    assert_eq!((net::q()?, net::gr_e()?), (14, 15));
    let (index, indices) = unsafe { small::indices(-4, &[1, 2]) }?;
    show!("indices32", index, indices.to_vec());

    fails("bounds", net::at(&x, 12));
    fails("failed task", net::tasks(&x, false, 0));
    fails("static size", net::ranks(&r0, View::new(&x[..9], [3, 3])?, &r3));
    fails("stride", net::at(View::with_strides(&x, 0, [3], [2])?, 0));
    fails("outside", View::with_strides(&x, 2, [4, 3], [-1, 4]));
    fails("too large", unsafe { small::strided(small::View::with_strides(&x, 0, [65536; 2], [0; 2])?) });
    fails("storage", net::tiled(Stored { slots: &slots, sizes: [5, 5] }));
    fails("sparse tensor", net::any_tensor(view.unranked()));
    fails("overlap", net::fill(ViewMut::with_strides(&mut y, 0, [2, 2], [1, 1])?, 0.0));
    Ok(())
}
