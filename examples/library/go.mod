module example.com/syncfolder

go 1.26.0
