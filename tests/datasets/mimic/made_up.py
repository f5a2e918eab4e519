"""Made-up patients in the full MIMIC-III's format: upper-case headers, gzip, notes over lines."""

import numpy as np
import pandas as pd

WORDS = {
    "0389": ["sepsis", "fever", "culture", "lactate", "antibiotics"],
    "41401": ["coronary", "bypass", "graft", "angina", "stent"],
    "V3000": ["infant", "birth", "apgar", "gestation", "feeding"],
}


def tables(size=30):
    rng = np.random.default_rng(0)
    ids, codes = np.arange(size), np.resize(list(WORDS), size)
    notes = [
        (1000 + at, None, '[**Name Hidden**] said, "the\n' + " ".join(rng.choice(WORDS[code], 40)))
        for _ in range(2)
        for at, code in enumerate(codes)
    ]
    labs = [
        (1000 + at, 50800 + item, f"2150-01-{day + 1:02} 08:00:00", round(rng.normal(10, 2), 2))
        for at in ids
        for item in range(4)
        for day in rng.permutation(rng.integers(0, 8))
    ]
    return {
        "ADMISSIONS": pd.DataFrame(
            {"SUBJECT_ID": ids, "HADM_ID": 1000 + ids, "ADMITTIME": "2150-01-01 00:00:00"}
        )[::-1],
        "PATIENTS": pd.DataFrame(
            {
                "SUBJECT_ID": ids,
                "GENDER": np.resize(["F", "M"], size),
                "DOB": [f"{2100 - at % 30 if at else 1850}-01-01 00:00:00" for at in ids],
            }
        ),
        "DIAGNOSES_ICD": pd.DataFrame(
            [(1000 + at, 2, "4019") for at in ids] + [(1000 + at, 1, codes[at]) for at in ids],
            columns=["HADM_ID", "SEQ_NUM", "ICD9_CODE"],
        ),
        "LABEVENTS": pd.DataFrame(labs, columns=["HADM_ID", "ITEMID", "CHARTTIME", "VALUENUM"]),
        "NOTEEVENTS": pd.DataFrame(notes, columns=["HADM_ID", "ISERROR", "TEXT"]),
    }


def add(frames, name, *rows):
    more = pd.DataFrame(list(rows), columns=frames[name].columns, dtype=object)
    frames[name] = pd.concat([frames[name].astype(object), more])


def write(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv.gz", index_label="ROW_ID")
    return folder
