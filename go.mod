module github.com/ort-cl/ort_cl

go 1.25
