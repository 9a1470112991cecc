"""Studies and runs in a bucket on a real MinIO server."""

import secrets

import fsspec
import pytest

import coreg_dask as cd
from coreg_dask.store.files import create_file, read_file
from tests.service.harness import OPTIONS, Cluster, committed, free_port, require, said, tables, until

pytestmark = pytest.mark.slow

STUDY, OUTPUT = "s3://bucket/study.zarr", "s3://bucket/results"


@pytest.fixture
def minio(processes, tmp_path, monkeypatch):
    """Starts the server, and points this process and those it starts at it."""
    require("minio")
    port, keys = free_port(), (secrets.token_hex(8), secrets.token_hex(16))
    (tmp_path / "minio/bucket").mkdir(parents=True)
    settings = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    settings |= {"MINIO_ROOT_USER": keys[0], "MINIO_ROOT_PASSWORD": keys[1]}
    server = processes.serve(
        port, "minio", "server", "--address", f"127.0.0.1:{port}", tmp_path / "minio", env=settings
    )
    server.keys = keys
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys[0])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys[1])
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    s3 = fsspec.get_filesystem_class("s3")
    s3.clear_instance_cache()
    until(lambda: s3().exists("bucket"))
    yield server
    s3.clear_instance_cache()


def test_a_run_in_a_bucket(minio, simulation, expected, processes, gate):
    simulation.study().save(STUDY)
    with Cluster(processes, gate) as cluster:
        cluster.add_workers()
        gate.set("hold")
        said(cluster.run(STUDY, OUTPUT, "--detach"))
        gate.midway(OUTPUT)
        with pytest.raises(cd.RunError, match="Another run is using"):
            cd.run(STUDY, OUTPUT, client=cluster.client, **OPTIONS)
        assert said(processes.command("cancel", OUTPUT)).startswith("cancelled")
        assert committed(OUTPUT) == [(0, 60)]
        until(cluster.is_idle)
        gate.set()
        cd.submit(STUDY, OUTPUT, client=cluster.client, **OPTIONS).result(progress=False)
        assert gate.did_all_but([(0, 60)])
        assert tables(OUTPUT) == expected

        wrong = {"AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
        assert f"Cannot read {OUTPUT}" in said(processes.command("status", OUTPUT, env=wrong), 1)
        cluster.add_workers(env=wrong)
        with pytest.raises(cd.RunError, match=f"Worker tls://.*Cannot read the study at {STUDY}"):
            cd.run(STUDY, OUTPUT, client=cluster.client, **OPTIONS)
        with pytest.raises(cd.RunError, match="needs an output that the workers reach and may write"):
            cd.submit(simulation.study(), OUTPUT, client=cluster.client, **OPTIONS)
        assert cd.open_run(OUTPUT).progress().state == "done"

    written = list(fsspec.filesystem("s3").cat("bucket", recursive=True, on_error="omit").values())
    logs = [process.log.read_bytes() for process in processes.started if process is not minio]
    assert len(written) > 50
    assert not any(key.encode() in content for key in (*minio.keys, *wrong.values()) for content in written + logs)


def test_only_one_claim_is_created(minio):
    assert create_file("s3://bucket/1.json", b"first")
    assert not create_file("s3://bucket/1.json", b"second")
    assert read_file("s3://bucket/1.json") == b"first"


def test_an_absent_bucket_is_named(minio, study):
    with pytest.raises(cd.StoreError, match="Cannot write s3://absent/results"):
        cd.run(study, "s3://absent/results", **OPTIONS)


def test_an_interrupted_save_to_a_buckets_root_removes_only_its_own_objects(minio, simulation, monkeypatch):
    s3, study = fsspec.filesystem("s3"), simulation.study()
    s3.mkdir("versioned")
    s3.make_bucket_versioned("versioned")
    s3.pipe_file("versioned/earlier", b"an old version")
    s3.rm_file("versioned/earlier")

    def interrupt():
        s3.pipe_file("versioned/theirs", b"written meanwhile")
        raise KeyboardInterrupt

    monkeypatch.setattr(study.source("snps"), "blocks", interrupt)
    with pytest.raises(KeyboardInterrupt):
        study.save("s3://versioned")
    s3.invalidate_cache()
    assert s3.find("versioned") == ["versioned/theirs"]
    assert "earlier" in {each["Key"] for each in s3.call_s3("list_object_versions", Bucket="versioned")["Versions"]}
