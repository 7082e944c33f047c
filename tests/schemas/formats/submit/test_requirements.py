import pytest

from roost.classad import Expr, evaluate_attribute, parse, parse_ad

MACHINE = """[Arch = "X86_64"; OpSys = "LINUX"; Cpus = 4; Memory = 1024; Disk = 5000;
    FileSystemDomain = "here"; HasFileTransfer = true; HasFileTransferPluginMethods = "file,http,https"]"""
GPUS = """GPUs = 2; AvailableGPUs = {[Capability = 7.5; GlobalMemoryMb = 16000],
    [Capability = 8.0; GlobalMemoryMb = 8000]}"""


def matches(job, changes):
    machine = parse_ad(MACHINE)
    machine.update(parse_ad(f"[{changes}]"))
    return evaluate_attribute("Requirements", job, machine) is True


@pytest.mark.parametrize(
    ("text", "fits", "does_not_fit"),
    [
        ("", "", 'Arch = "ppc64le"'),
        ("", 'FileSystemDomain = "far"', 'FileSystemDomain = "far"; HasFileTransfer = false'),
        ("should_transfer_files = NO", "", 'FileSystemDomain = "far"'),
        ("should_transfer_files = YES", "", "HasFileTransfer = false"),
        ("request_cpus = 4", "", "Cpus = 3"),
        ("request_memory = 1G", "", "Memory = 1023"),
        ("request_disk = 5000", "", "Disk = 4999"),
        ("request_licences = 2", "Licences = 2", "Licences = 1"),
        ('request_disktype = "ssd"', 'DiskType = "fast ssd"', 'DiskType = "tape"'),
        ("request_gpus = 1", "GPUs = 1", ""),
        (
            "request_gpus = 1\ngpus_minimum_memory = 12G",
            GPUS,
            "GPUs = 1; AvailableGPUs = {[GlobalMemoryMb = 1]}",
        ),
        ('requirements = Arch == "arm" || Big', 'Arch = "arm"', ""),
        ("requirements = A || B\nrequest_cpus = 2", "A = true", "A = true; Cpus = 1"),
        ("universe = java\narguments = Main", "HasJava = true", ""),
        ("universe = docker\ndocker_image = i", "HasDocker = true", ""),
        ("container_image = /cvmfs/i.sif", "HasContainer = true; HasSIF = true", "HasContainer = true"),
        (
            "should_transfer_files = YES\ntransfer_input_files = run.sh, OSDF:///a",
            'HasFileTransferPluginMethods = "osdf"',
            "",
        ),
        (
            'should_transfer_files = YES\ntransfer_output_remaps = "a = https://h/a"',
            "",
            'HasFileTransferPluginMethods = "file"',
        ),
    ],
)
def test_a_job_matches_only_machines_that_offer_what_it_needs(folder, text, fits, does_not_fit):
    folder.settings["FILESYSTEM_DOMAIN"] = "here"
    job = folder.job(text)
    assert matches(job, fits)
    assert not matches(job, does_not_fit)
    assert parse(job["Requirements"].text) == job["Requirements"]


def test_every_gpu_must_have_every_property(folder):
    text = "request_gpus = 1\nrequire_gpus = Capability > 7.9 || Old\n"
    assert matches(folder.job(text), GPUS)
    assert not matches(folder.job(text + "gpus_minimum_memory = 12G"), GPUS)


def test_a_site_appends_its_own_clause(folder):
    folder.settings["APPEND_REQUIREMENTS"] = "Approved"
    assert matches(folder.job(""), "Approved = true")
    assert not matches(folder.job(""), "")


def test_a_custom_requirements_attribute_stands_alone(folder):
    assert folder.job("+Requirements = Mine")["Requirements"] == Expr("Mine")


def test_jobs_that_differ_only_in_amounts_share_their_requirements(folder):
    table = folder.submit("request_memory = $(m)\nqueue m in (1G 2G)").table
    assert table.columns == {"RequestMemory": [1024, 2048]}
