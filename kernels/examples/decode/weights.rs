//! A small transformer's random weights, and the model in plain Rust to check against.

pub const WIDTH: usize = 128;
/// Each is 32 wide.
pub const HEADS: usize = WIDTH / 32;
pub const HIDDEN: usize = 4 * WIDTH;
pub const LAYERS: usize = 4;
pub const VOCABULARY: usize = 256;
/// The most tokens that the cache holds.
pub const CONTEXT: usize = 256;

/// Row-major matrices, in some kind of buffer.
pub struct Weights<B> {
    pub embedding: B,
    /// A row for each position.
    pub places: B,
    pub layers: Vec<Layer<B>>,
    pub output: B,
}

pub struct Layer<B> {
    pub qkv: B,
    pub merge: B,
    pub up: B,
    pub down: B,
}

impl Weights<Vec<f32>> {
    pub fn random() -> Self {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut matrix = |rows: usize, columns: usize, scale: f32| {
            Vec::from_iter((0..rows * columns).map(|_| (2.0 * rng.f32() - 1.0) * scale))
        };
        let (embedding, places) = (matrix(VOCABULARY, WIDTH, 1.0), matrix(CONTEXT, WIDTH, 1.0));
        let mut linear = |rows, columns| matrix(rows, columns, (3.0 / columns as f32).sqrt());
        let layer = |_| Layer {
            qkv: linear(3 * WIDTH, WIDTH),
            merge: linear(WIDTH, WIDTH),
            up: linear(HIDDEN, WIDTH),
            down: linear(WIDTH, HIDDEN),
        };
        let layers = (0..LAYERS).map(layer).collect();
        Self { embedding, places, layers, output: linear(VOCABULARY, WIDTH) }
    }

    pub fn upload<B, E>(&self, upload: impl Fn(&[f32]) -> Result<B, E>) -> Result<Weights<B>, E> {
        let layer = |Layer { qkv, merge, up, down }: &Layer<Vec<f32>>| {
            let (qkv, merge) = (upload(qkv)?, upload(merge)?);
            Ok(Layer { qkv, merge, up: upload(up)?, down: upload(down)? })
        };
        Ok(Weights {
            embedding: upload(&self.embedding)?,
            places: upload(&self.places)?,
            layers: self.layers.iter().map(layer).collect::<Result<_, E>>()?,
            output: upload(&self.output)?,
        })
    }

    /// Checks that each token is the likeliest after those before it, to within rounding.
    pub fn verify(&self, tokens: &[u32]) -> Result<(), String> {
        let mut caches = vec![Vec::new(); LAYERS];
        for (position, pair) in tokens.windows(2).enumerate() {
            let logits = self.logits(pair[0] as usize, position, &mut caches);
            let best = logits.iter().copied().fold(f32::MIN, f32::max);
            if !logits.get(pair[1] as usize).is_some_and(|logit| best - logit < 1e-3) {
                return Err(format!(
                    "token {} is {}, which is not the likeliest",
                    position + 1,
                    pair[1]
                ));
            }
        }
        Ok(())
    }

    fn logits(&self, token: usize, position: usize, caches: &mut [Vec<Vec<f32>>]) -> Vec<f32> {
        let mut x = self.embedding[token * WIDTH..][..WIDTH].to_vec();
        add(&mut x, &self.places[position * WIDTH..]);
        for (layer, cache) in self.layers.iter().zip(caches) {
            cache.push(times(&layer.qkv, &normalised(&x)));
            add(&mut x, &times(&layer.merge, &attention(cache)));
            let mut hidden = times(&layer.up, &normalised(&x));
            hidden.iter_mut().for_each(|value| *value = value.max(0.0));
            add(&mut x, &times(&layer.down, &hidden));
        }
        times(&self.output, &normalised(&x))
    }
}

/// For the last of these tokens, each of which is a query, a key and a value.
fn attention(tokens: &[Vec<f32>]) -> Vec<f32> {
    let mut mixed = Vec::new();
    for head in (0..WIDTH).step_by(32) {
        let query = &tokens[tokens.len() - 1][head..][..32];
        let weight = |past: &Vec<f32>| (dot(query, &past[WIDTH + head..]) / 32_f32.sqrt()).exp();
        let weights = Vec::from_iter(tokens.iter().map(weight));
        let total: f32 = weights.iter().sum();
        for i in head..head + 32 {
            let values = Vec::from_iter(tokens.iter().map(|past| past[2 * WIDTH + i]));
            mixed.push(dot(&weights, &values) / total);
        }
    }
    mixed
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn times(matrix: &[f32], x: &[f32]) -> Vec<f32> {
    matrix.chunks(x.len()).map(|row| dot(row, x)).collect()
}

fn add(x: &mut [f32], more: &[f32]) {
    x.iter_mut().zip(more).for_each(|(x, more)| *x += more);
}

fn normalised(x: &[f32]) -> Vec<f32> {
    let size = (dot(x, x) / WIDTH as f32).sqrt();
    x.iter().map(|x| x / size).collect()
}
