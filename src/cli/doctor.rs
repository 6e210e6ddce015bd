//! `matgpu doctor`: what this machine offers a load, and the remedy for what it lacks.

use std::io::Write;
use std::time::Instant;
use std::{fs, path::Path};

use super::output::{Table, count, size};
use crate::{
    Arrangement, DeviceArray, Gpu, HostArray, Order, Pin, Result, Scalar, Space, lock_limit,
    threads,
};

/// Report the driver, GPUs, lock limit, huge pages and measured bus speed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  matgpu doctor
  matgpu doctor --device 1")]
pub(super) struct Command {
    /// Examine only this CUDA device [default: all]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
}

struct Findings {
    table: Table,
    remedies: Vec<String>,
}

impl Command {
    pub(super) fn run(self, out: &mut dyn Write) -> anyhow::Result<()> {
        self.device.map(Gpu::open).transpose()?;
        let table = Table::new(&["matgpu", env!("CARGO_PKG_VERSION")]);
        let mut findings = Findings { table, remedies: Vec::new() };
        findings.fact("CPU", count(threads::available(), "core"));
        let gpus = findings.driver();
        let mut has_gpu = false;
        for ordinal in (0..gpus).filter(|&own| self.device.is_none_or(|named| named == own)) {
            match Gpu::open(ordinal).and_then(|gpu| findings.gpu(gpu)) {
                Ok(()) => has_gpu = true,
                Err(error) => {
                    findings.fact(&format!("GPU {ordinal}"), format!("unusable: {error}"));
                    findings.remedy("Look in `nvidia-smi` for a job that holds the GPU or its memory, or choose another with --device.");
                }
            }
        }
        findings.lock_limit(has_gpu);
        findings.huge_pages();

        findings.table.write(out)?;
        let problems = findings.remedies.len();
        writeln!(out, "\n{}{}", count(problems, "problem"), if problems > 0 { ":" } else { "." })?;
        Ok(findings.remedies.iter().try_for_each(|remedy| writeln!(out, "- {remedy}"))?)
    }
}

impl Findings {
    fn fact(&mut self, subject: &str, text: impl AsRef<str>) {
        self.table.push(&[subject, text.as_ref()]);
    }

    fn remedy(&mut self, text: impl Into<String>) {
        self.remedies.push(text.into());
    }

    /// Gives the number of GPUs.
    fn driver(&mut self) -> usize {
        match Gpu::driver_version().and_then(|version| Ok((version, Gpu::count()?))) {
            Ok(((major, minor), gpus)) => {
                self.fact("Driver", format!("CUDA {major}.{minor}, {}", count(gpus, "GPU")));
                gpus
            }
            Err(error) => {
                self.fact("Driver", error.message());
                self.remedy("There is no usable GPU, so only loads into host memory work. Install NVIDIA's driver, 525 or later; in Docker add `--gpus all`; and see that CUDA_VISIBLE_DEVICES hides nothing.");
                0
            }
        }
    }

    fn gpu(&mut self, gpu: Gpu) -> Result<()> {
        let (properties, (free, total)) = (gpu.properties(), gpu.memory()?);
        let (name, (major, minor)) = (&properties.name, properties.compute_capability);
        let (free, total) = (size(free), size(total));
        self.fact(
            &format!("GPU {}", gpu.ordinal()),
            format!("{name}, compute capability {major}.{minor}, {free} of {total} free"),
        );
        gpu.load_kernels()?;
        let pinned = bus_speeds(gpu, Space::Pinned(gpu, Pin::Auto))?;
        let pageable = bus_speeds(gpu, Space::Pageable)?;
        for (way, subject) in ["  To the GPU", "  From the GPU"].into_iter().enumerate() {
            let (pinned, pageable) = (pinned[way], pageable[way]);
            self.fact(subject, format!("{pinned:.1} GB/s pinned, {pageable:.1} GB/s pageable"));
        }
        // An idle link slows down to save power, so it is read right after the transfers.
        self.link(gpu, pinned[0]);
        Ok(())
    }

    fn link(&mut self, gpu: Gpu, measured: f64) {
        let folder = Path::new("/sys/bus/pci/devices").join(&gpu.properties().pci_address);
        let number = |name: &str| -> Option<f64> {
            fs::read_to_string(folder.join(name)).ok()?.split_whitespace().next()?.parse().ok()
        };
        let names =
            ["current_link_speed", "current_link_width", "max_link_speed", "max_link_width"];
        let [Some(speed), Some(lanes), Some(top_speed), Some(most_lanes)] = names.map(number)
        else {
            return self.fact("  PCIe link", "not shown by this system");
        };
        self.fact(
            "  PCIe link",
            format!("{speed} GT/s x{lanes}, of {top_speed} GT/s x{most_lanes}"),
        );
        if speed < top_speed || lanes < most_lanes {
            self.remedy(format!("The link of {gpu:?} is below the card's best. Move it to a wider or newer slot, or look at the firmware's PCIe settings."));
        }
        // A sound link delivers about three quarters of its raw rate.
        if measured < speed * lanes / 8.0 / 2.0 {
            self.remedy(format!("Pinned transfers to {gpu:?} reach under half of its link's rate. Another job may be using the bus; else run on the GPU's own NUMA node (`nvidia-smi topo -m`, `numactl`)."));
        }
    }

    fn lock_limit(&mut self, has_gpu: bool) {
        const AMPLE: u64 = 1 << 30;
        let Some(limit) = lock_limit() else { return self.fact("Lock limit", "unlimited") };
        let text = size(limit as usize);
        if has_gpu {
            return self.fact("Lock limit", format!("{text}, which binds only --pin mlock"));
        }
        // Root and holders of CAP_IPC_LOCK may pass it.
        let past = [limit.min(AMPLE) as usize + 1, 1];
        let lock_past =
            || HostArray::zeros(Space::Mlock, Scalar::U8.into(), &past, Arrangement::default());
        if limit < AMPLE && lock_past().is_ok() {
            return self.fact("Lock limit", format!("{text}, which does not bind this user"));
        }
        self.fact("Lock limit", &text);
        if limit < AMPLE {
            self.remedy(format!("Without a GPU, only {text} can be page-locked. Raise that with `ulimit -l unlimited` (in Docker, `--ulimit memlock=-1`)."));
        }
    }

    fn huge_pages(&mut self) {
        const SETTING: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
        let choices = fs::read_to_string(SETTING).unwrap_or_default();
        let chosen = choices.split(['[', ']']).nth(1);
        self.fact("Huge pages", chosen.unwrap_or("not shown by this system"));
        if chosen == Some("never") {
            self.remedy(format!("Transparent huge pages are off, so large host arrays are slow to allocate and pin. As root: `echo madvise > {SETTING}`."));
        }
    }
}

/// The best of a few transfers up and of a few down, in GB/s.
fn bus_speeds(gpu: Gpu, space: Space) -> Result<[f64; 2]> {
    const BYTES: usize = 128 << 20;
    let (element, shape, linear) = (Scalar::U8.into(), [BYTES, 1], Arrangement::default());
    let mut host = HostArray::zeros(space, element, &shape, linear)?;
    host.as_bytes_mut().fill(1);
    let mut device = DeviceArray::new(gpu, element, &shape, linear)?;
    let mut best = [0.0_f64; 2];
    for _ in 0..5 {
        let started = Instant::now();
        (device, host) = host.upload_into(device, gpu.stream()?)?.wait()?;
        let up = started.elapsed();
        device.download_into(host.as_bytes_mut(), Order::Column)?;
        for (best, time) in best.iter_mut().zip([up, started.elapsed() - up]) {
            *best = best.max(BYTES as f64 / time.as_secs_f64() / 1e9);
        }
    }
    Ok(best)
}
