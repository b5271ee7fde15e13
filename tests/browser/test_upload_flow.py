from playwright.sync_api import expect

from clinic.models import BcmMeasurement, Patient, Reading, Session
from clinic.worker import runner

BCM_EXPORT = """Surname;Name;Date of birth;Sex;Date;Time;Weight [kg];OH [L];ICW [L];Z 5 kHz [Ohm];Phi 50 kHz [°]
Test-Alder;;14.03.1956;F;22.04.2022;06:40;70,5;-0,4;17,1;612,3;4,9
Test-Alder;;14.03.1956;F;23.05.2022;06:45;71,2;1,3;17,0;598,0;4,8
"""
MACHINE_LOG = """pid,datatime,sbp,dbp,uf,Pumpe
P1,03/04/2022 08:00,142,80,0.75,250
P1,03/04/2022 08:01,142,80,0.75,250
P1,03/04/2022 08:30,128,74,0.5,280
P1,03/04/2022 09:00,12,74,0.5,280
"""


def work(page):
    """Stands in for the worker, and waits for the page to notice."""
    progress = page.get_by_role("progressbar")
    progress.wait_for()
    runner.drain(kind__in=["check", "store"])
    progress.wait_for(state="detached")


def drop(page, name, text):
    page.goto("/uploads/")
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode("cp1252")}
    page.get_by_label("Drop a file here").set_input_files(file)
    work(page)


def test_a_clean_export_takes_a_drop_and_one_click_and_can_be_undone(page_of, nurse, patient):
    page = page_of(nurse)
    drop(page, "export.csv", BCM_EXPORT)
    expect(page.get_by_text("By name and date of birth it belongs to")).to_be_visible()
    expect(page.get_by_role("row", name="OH [L]")).to_contain_text("−0.4 L")
    assert not BcmMeasurement.objects.exists()

    page.get_by_role("button", name="Confirm the patient and import 2 new records").click()
    work(page)
    expect(page.get_by_role("link", name="Open Test-Alder")).to_be_visible()
    assert sorted(patient.bcm.values_list("oh_l", flat=True)) == [-0.4, 1.3]
    assert Patient.objects.count() == 1

    page.get_by_text("Undo this upload").click()
    page.get_by_role("button", name="Remove its records").click()
    work(page)
    expect(page.get_by_text("This upload was undone")).to_be_visible()
    assert not BcmMeasurement.objects.exists()


def test_a_machine_log_is_mapped_once_and_the_answers_are_shown_the_next_time(page_of, nurse, patient):
    page = page_of(nurse)
    drop(page, "log.csv", MACHINE_LOG)
    expect(page.get_by_text("3 April 2022 or 4 March 2022")).to_be_visible()
    page.get_by_label("Order of dates").select_option("Day first")
    page.get_by_label("uf", exact=True).select_option("Ultrafiltration rate (L/h)")
    page.get_by_label("Pumpe").select_option("Blood flow (mL/min)")
    page.get_by_role("button", name="Use these columns").click()
    work(page)

    expect(page.get_by_text("Systolic must be between")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the rows").click()
    assert "09:00,12,74" in download.value.path().read_text("utf-8-sig")
    page.get_by_label("Create 1 session from the log").check()
    page.get_by_role("button", name="Import 3 new records, skipping 1 rejected").click()
    work(page)
    stored = Reading.objects.order_by("measured_at").values_list("sbp", "uf_rate", "blood_flow")
    assert list(stored) == [(142, 750, 250), (None, 750, 250), (128, 500, 280)]
    assert Session.objects.get().started_at.month == 4

    drop(page, "next.csv", MACHINE_LOG.replace("03/04", "05/04"))
    expect(page.get_by_text("“05/04/2022 08:00” is 5 April 2022")).to_be_visible()
    expect(page.get_by_text("“uf” is in L/h")).to_be_visible()
